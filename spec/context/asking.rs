//! A run that names what is not there is an error, not a unit that silently does less.

use crate::support::World;

#[test]
fn what_could_have_no_effect_is_an_error_and_nothing_is_written() {
    let world = World::new();
    let record = world.ticket("Strict");
    let launch = |more: &[&str]| world.run(&[&["launch", "--record", &record], more].concat());
    let agent = |more: &[&str]| launch(&[&["agent", "--program=true"], more].concat());
    let absent = format!(r#"subscriptions=[{{"record": "{}"}}]"#, "a".repeat(40));
    agent(&["--set", &absent]).fails(2, "`subscriptions.record`");
    agent(&["--set", r#"process.tools=["raed"]"#]).fails(2, "no tool `raed`");
    let aide = "--handoff=aide=command:true";
    agent(&[aide, "--set", r#"handoff.aide.process.tools=["land"]"#]).fails(2, "no tool `land`");
    launch(&["researcher", "--program=true", aide]).fails(2, "does not grant `handoff`");
    agent(&["--handoff=boss=command:true"]).fails(3, "`boss` is an admin");
    world.login("reader-only", "r");
    agent(&["--handoff=reader-only=command:true"]).fails(3, "may not check in");
    launch(&["ci", "--endpoint", "http://127.0.0.1:9"]).fails(2, "its own command");
    launch(&["ci", "--model", "large"]).fails(2, "no `$$model$$`");
    assert_eq!(world.entries(&record), [""; 0]);
}
