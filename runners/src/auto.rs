//! Chooses a runner from its results so far, by discounted Thompson sampling.

use rand::{SeedableRng, rngs::StdRng};
use rand_distr::{Beta, Distribution};

/// Each newer result shrinks an older one's weight by this, so about the last 20 count.
const DISCOUNT: f64 = 0.95;

#[derive(Clone, Debug, PartialEq)]
pub struct Arm {
    pub name: String,
    /// Whether each piece of work passed, oldest first.
    pub results: Vec<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub name: String,
    pub why: String,
}

/// Draws a plausible pass rate for each arm and takes the highest. `None` if there is no arm.
pub fn choose(arms: &[Arm], seed: u64) -> Option<Choice> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut draws = Vec::new();
    for arm in arms {
        let (passed, failed) = arm.results.iter().fold((0.0, 0.0), |(passed, failed), &pass| {
            (passed * DISCOUNT + f64::from(pass), failed * DISCOUNT + f64::from(!pass))
        });
        draws.push((Beta::new(1.0 + passed, 1.0 + failed).ok()?.sample(&mut random), arm));
    }
    draws.sort_by(|a, b| b.0.total_cmp(&a.0));
    let name = draws.first()?.1.name.clone();
    let evidence = draws.iter().map(|(draw, arm)| {
        let passed = arm.results.iter().filter(|&&pass| pass).count();
        format!("{} {draw:.2} (passed {passed} of {})", arm.name, arm.results.len())
    });
    let evidence = evidence.collect::<Vec<_>>().join(", ");
    Some(Choice { name, why: format!("highest pass rate drawn from recent results: {evidence}") })
}
