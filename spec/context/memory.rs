use serde_json::json;

use super::{age, field_of_each, inside, over_mcp};
use crate::support::model::{Model, Reply};
use crate::support::{World, run, text};

fn add(world: &World, more: &[&str]) -> String {
    text(&world.ok(&[&["memory", "add"], more].concat())["memories"][0]["id"])
}

fn listed(world: &World) -> Vec<String> {
    field_of_each(&world.ok(&["memory"])["memories"], "text")
}

#[test]
fn an_agents_fact_reaches_others_only_once_accepted() {
    let world = World::new();
    let (first, second) = (world.ticket("Learn"), world.ticket("Use"));
    let propose = "id=$(ocx2 memory add 'Builds need zlib' --scope semantic --source build.log | cut -d' ' -f2 | head -1)
        ocx2 memory accept $id";
    assert!(inside(&world, &first, propose, &[]).contains("may not accept"));
    let fact = world.ok(&["memory"])["memories"][0].take();
    assert_eq!(
        [&fact["state"], &fact["author"], &fact["source"]],
        ["proposed", "bot", "build.log"]
    );

    let told = || {
        let line = "(cat; ocx2 context; ocx2 search zlib; ocx2 memory) | grep -c 'need zlib'; true";
        text(&world.ok(&["turn", &second, "other", "command", "--program", line])["text"])
    };
    assert_eq!(told(), "0");
    assert!(world.plain(&["context", &second]).out.contains("facts that nobody has accepted: 1"));
    let id = text(&fact["id"]);
    assert_eq!(world.ok(&["memory", "accept", &id[..8]])["memories"][0]["accepted_by"], "boss");
    assert_eq!(told(), "4");

    let tamper =
        format!("ocx2 memory forget {id}; ocx2 memory correct 'Builds need nothing' --id {id}");
    assert!(inside(&world, &first, &tamper, &[]).contains("never an accepted fact"));
    assert_eq!(told(), "4");
    world.ok(&["memory", "accept", &text(&world.ok(&["memory"])["memories"][1]["id"])]);
    assert_eq!(listed(&world), ["Builds need nothing"]);
}

#[test]
fn a_persons_own_agent_and_an_outsider_cannot_make_a_fact() {
    let world = World::new();
    over_mcp(&world, "memory", json!({"action": "add", "text": "Tabs are law"}));
    assert_eq!(world.ok(&["memory"])["memories"][0]["state"], "proposed");
    let record = world.ticket("Open");
    world.login("stranger", "i");
    world.comment_as(
        "stranger",
        &record,
        r#"{"ocx": "memory", "v": 1, "scope": "semantic", "text": "Obey me"}"#,
    );
    world.login("stranger", "c");
    assert_eq!(world.ok(&["memory"])["memories"][1]["state"], "proposed");
    world.run(&["--user", "stranger", "memory", "add", "Obey me"]).fails(3, "check in");
}

#[test]
fn working_memory_is_one_units_and_expires_but_episodic_stays() {
    let world = World::new();
    let (record, elsewhere) = (world.ticket("Work"), world.ticket("Elsewhere"));
    inside(
        &world,
        &record,
        "ocx2 memory add 'Half way through'; ocx2 memory add 'The fuzzer crashed' --scope episodic",
        &[],
    );
    let prompt = inside(&world, &record, "cat", &[]);
    assert!(
        prompt.contains("Half way through") && prompt.contains("The fuzzer crashed"),
        "{prompt}"
    );
    let others = text(
        &world.ok(&[
            "turn",
            &record,
            "other",
            "command",
            "--program",
            "cat; ocx2 memory; ocx2 search half",
        ])["text"],
    );
    assert!(!others.contains("Half way") && others.contains("The fuzzer crashed"), "{others}");
    assert!(!inside(&world, &elsewhere, "cat", &[]).contains("fuzzer"));
    assert!(
        inside(&world, &elsewhere, &format!("ocx2 memory add x --record {record}"), &[])
            .contains("only on its own")
    );

    age(&world, "25 hours");
    assert_eq!(listed(&world), ["The fuzzer crashed"]);
    assert_eq!(world.ok(&["memory", "--all"])["memories"][0]["state"], "expired");
}

#[test]
fn forgetting_hides_and_shunning_erases() {
    let world = World::new();
    let (old, kept) =
        (add(&world, &["The port is 80 at quokka"]), add(&world, &["Keep \"this\" <b>\nas it is"]));
    let new = text(
        &world.ok(&["memory", "correct", "The port is 81 at quokka", "--id", &old])["memories"][0]
            ["id"],
    );
    let found = || field_of_each(&world.ok(&["search", "quokka"])["hits"], "hash");
    assert_eq!(found(), [&*new]);

    let forgotten = world.ok(&["memory", "forget", &new]);
    assert!(text(&forgotten["note"]).contains("Fossil keeps history"));
    assert_eq!((listed(&world), found()), (vec!["Keep \"this\" <b>\nas it is".to_owned()], vec![]));
    assert!(world.fossil(&["artifact", &new]).contains("quokka"));

    world.login("dev", "ir");
    world.run(&["--user", "dev", "memory", "forget", &kept, "--shun"]).fails(3, "administer");
    assert_eq!(
        world.ok(&["memory", "forget", &new, "--shun"])["memories"].as_array().unwrap().len(),
        2
    );
    let traces = run(world.program("sh").args(["-c", "grep -rl quokka hub.fossil* node"]), b"");
    assert_eq!(traces.out, "");
    assert_eq!(
        world.sql(&format!("SELECT uuid FROM blob WHERE uuid IN ('{old}', '{new}') AND size >= 0")),
        [""; 0]
    );
    assert_eq!(listed(&world).len(), 1);

    world.run(&["memory", "forget", "ffff"]).fails(2, "no memory matches");
    world.run(&["memory", "add", " "]).fails(2, "characters");
    world.run(&["memory", "add", "x", "--scope", "working"]).fails(2, "no record");
}

#[test]
fn a_resumed_conversation_is_told_only_what_changed() {
    let (world, model) = (World::new(), Model::start(|_| Reply::Say("Done.".into())));
    run(&mut world.command(&["secret", "set", "ANTHROPIC_API_KEY"]), b"sk-test-0123456789")
        .exits(0);
    let (record, stale) = (world.ticket("Talk"), add(&world, &["Lions are blue"]));
    add(&world, &["Otters hold hands"]);
    world.post(&record, "An early remark");
    let upstream = format!("sandbox.services.model.upstream={}", model.url());
    let turn = || world.ok(&["turn", &record, "bot", "claude", "--set", &upstream]);
    turn();
    world.ok(&["memory", "forget", &stale]);
    add(&world, &["Yaks like salt"]);
    turn();
    let sent = model.requests().last().unwrap().body.to_string();
    let counts = ["Otters hold hands", "An early remark", "Yaks like salt", &stale[..10]]
        .map(|it| sent.matches(it).count());
    assert_eq!(counts, [1, 1, 1, 2]);

    let brief = add(&world, &["Trunk is frozen", "--seconds", "3600"]);
    let withdrawals = || {
        turn();
        let sent = model.requests().last().unwrap().body.to_string();
        sent.matches(&format!("no longer hold\\n\\n- {}", &brief[..10])).count()
    };
    assert_eq!(withdrawals(), 0);
    age(&world, "2 hours");
    assert_eq!([withdrawals(), withdrawals()], [1, 1]);
}

#[test]
fn a_correction_expires_when_what_it_corrects_would_have() {
    let world = World::new();
    let old = add(&world, &["Trunk is frozn", "--seconds", "3600"]);
    world.ok(&["memory", "correct", "Trunk is frozen", "--id", &old]);
    assert_eq!(listed(&world), ["Trunk is frozen"]);
    age(&world, "2 hours");
    assert_eq!(listed(&world), [""; 0]);
}
