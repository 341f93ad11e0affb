use ocx2_runners::auto::{Arm, choose};
use rand::{RngExt, SeedableRng, rngs::StdRng};

#[test]
fn it_converges_on_the_best_and_recovers_when_the_best_changes() {
    let phases = [([0.3, 0.85, 0.5], "1"), ([0.3, 0.2, 0.85], "2")];
    let mut best_late = [0, 0];
    for seed in 0..20 {
        let mut world = StdRng::seed_from_u64(seed);
        let mut arms = ["0", "1", "2"].map(|name| Arm { name: name.into(), results: Vec::new() });
        for (phase, (rates, best)) in phases.iter().enumerate() {
            for round in 0..150 {
                let name = choose(&arms, world.random()).unwrap().name;
                let n: usize = name.parse().unwrap();
                arms[n].results.push(world.random_bool(rates[n]));
                best_late[phase] += usize::from(round >= 100 && name == *best);
            }
        }
    }
    assert!(best_late.iter().all(|&of_1000| of_1000 > 850), "{best_late:?}");
}

#[test]
fn a_choice_gives_its_evidence_and_is_repeatable() {
    let arms = [Arm { name: "a".into(), results: vec![true, false, true] }];
    assert!(choose(&arms, 1).unwrap().why.contains("passed 2 of 3"));
    assert_eq!(choose(&arms, 1), choose(&arms, 1));
    assert_eq!(choose(&[], 1), None);
}
