use serde_json::json;

use crate::support::World;

#[test]
fn a_policy_is_shown_changed_and_kept_whole_after_a_mistake() {
    let world = World::empty();
    let first = world.ok(&["node"]);
    assert_eq!(first["policy"]["works_for"], json!(["@admin"]));
    assert!(first["enforces"].as_array().unwrap().contains(&json!("sandbox.network")));
    world.ok(&["node", "--set", "parallel_turns=2", "--set", "privacy=strict"]);
    for (mistake, named) in [
        ("paralel_turns=3", "paralel_turns"),
        ("parallel_turns=0", "parallel_turns"),
        ("hosts=7", "hosts"),
        ("hosts", "FIELD=JSON"),
    ] {
        world.run(&["node", "--set", "privacy=standard", "--set", mistake]).fails(2, named);
    }
    assert!(world.plain(&["node"]).exits(0).out.contains("\n  parallel_turns=2\n"));
    world.run(&["node", "jion"]).fails(2, "node join");
    let last = world.ok(&["node", "--set", "parallel_turns=null"]);
    assert_eq!((&last["key"], &last["policy"]["privacy"]), (&first["key"], &json!("strict")));
    assert_eq!(last["policy"]["parallel_turns"], first["policy"]["parallel_turns"]);
}
