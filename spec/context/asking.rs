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

#[test]
fn an_option_that_would_be_passed_over_is_an_error() {
    let world = World::new();
    let record = world.ticket("Strict");
    let fact = world.ok(&["memory", "add", "Lions are blue"])["memories"][0]["id"].take();
    let (fact, before) = (crate::support::text(&fact), world.sql("SELECT uuid FROM blob"));
    world.write("issues.json", r#"[{"number": 1, "title": "One"}]"#);
    for (line, cause) in [
        ("secret set KEY --header X-Key", "`--header` goes with `--url`"),
        ("secret check --url http://127.0.0.1:9", "`--url` goes with"),
        ("secret remove KEY --url http://127.0.0.1:9", "`--url` goes with"),
        ("secret rotate --check", "`--check` goes with"),
        ("create RECORD --title T --from agent --program true", "`--title` is for a new record"),
        ("event dismiss check-abcdef --record RECORD", "no suggestion `check-abcdef`"),
        ("context RECORD --passport --tokens 600", "no budget"),
        ("memory add Red --id FACT", "`--id`"),
        ("memory accept FACT --seconds 5", "`--seconds`"),
        ("memory forget FACT --all", "`--all`"),
        ("memory correct Red --id FACT --scope episodic", "keeps its scope"),
        ("node show http://127.0.0.1:9", "does not take these options"),
        ("import --issues issues.json --branch main", "for a git repository"),
    ] {
        let line = line.replace("RECORD", &record).replace("FACT", &fact);
        world.run(&Vec::from_iter(line.split(' '))).fails(2, cause);
    }
    assert_eq!(world.sql("SELECT uuid FROM blob"), before);
}
