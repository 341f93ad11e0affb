//! What a prepared tree saves, and what its files cost a turn.

use std::cell::RefCell;

use serde_json::json;

use super::with_steps;
use crate::support::World;
use crate::support::bench::{interleave, milliseconds, record};

/// The packages come from the registry that this host's npm uses.
#[test]
#[ignore = "benchmark"]
fn second_unit() {
    let dependencies = json!({"eslint": "9", "express": "4", "typescript": "5"});
    let manifest = json!({"name": "bench", "dependencies": dependencies}).to_string();
    let line = "node -e 'require(\"express\")'";
    let answered = |world: &World| {
        let record = world.ticket("Ready?");
        milliseconds(|| assert_eq!(world.turn(&record, line, &[])["outcome"], "answered"))
    };
    let world = RefCell::new(World::empty());
    let mut first = || {
        let mut fresh = World::empty();
        for name in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"] {
            fresh.env.extend(std::env::var_os(name).map(|value| (name, value)));
        }
        world.replace(fresh.init(&[("package.json", &manifest)], "true"));
        answered(&world.borrow())
    };
    let mut second = || {
        // With no registry allowed, any download would fail the turn.
        world.borrow().ok(&["node", "--set", r#"registries=["none.invalid:443"]"#]);
        answered(&world.borrow())
    };
    let [firsts, seconds] = interleave(3, [&mut first, &mut second]);
    let measure = "a second unit's first turn, on an npm project with three large dependencies";
    record(measure, &seconds, "the first unit's, with set-up", &firsts, "ms", Some(0.25));
}

#[test]
#[ignore = "benchmark"]
fn ignored_files() {
    let side = |folders: usize, by_check: bool| {
        let make = format!(
            "mkdir -p deps; for d in $(seq {folders}); do mkdir deps/$d; (cd deps/$d; seq 100 | xargs touch); done"
        );
        let (step, check) = if by_check {
            (json!([]), format!("[ -e deps ] || {{ {make}; }}"))
        } else {
            (json!([{"command": make}]), "true".into())
        };
        let world = with_steps(
            &[(".gitignore", "deps\n")],
            &check,
            if folders > 0 { step } else { json!([]) },
        );
        let record = world.ticket("Warm");
        let line =
            if by_check { format!("{check}; date +%s%N > a") } else { "date +%s%N > a".into() };
        move || milliseconds(|| assert_eq!(world.turn(&record, &line, &[])["outcome"], "committed"))
    };
    let (mut none, mut prepared, mut built) = (side(0, false), side(200, false), side(200, true));
    let [none, prepared, built] = interleave(15, [&mut none, &mut prepared, &mut built]);
    for (whose, times) in [("set-up", prepared), ("the agent and the check", built)] {
        let measure = format!("warm turn with 20,000 ignored files made by {whose}");
        record(&measure, &times, "with none, and no set-up", &none, "ms", Some(1.5));
    }
}
