//! Privacy and autonomy, as node policy.

use ocx2_fossil::Artifact;
use serde_json::json;

use super::receipts::{Copy, root_of};
use super::servers::{Server, body_of};
use super::services::{ASK, turn_with_service};
use super::{FIX, answer, set};
use crate::support::model::{Model, Reply};
use crate::support::{World, eventually, text};

const DETAILS: [&str; 4] = ["Ada Quill", "ada@example.org", "+44 20 7946 0958", "12 Mill Road"];

#[test]
fn strict_privacy_lets_nothing_leave_the_host() {
    let world = World::with(&[("package.json", "{}")], "true");
    let record = world.ticket("Strict");
    world.ok(&["node", "--set", "privacy=strict"]);
    for outward in [
        "sandbox.network=host",
        r#"sandbox.network=["a.test:443"]"#,
        r#"closing.network=["a.test:443"]"#,
        r#"sandbox.services.api={"upstream": "https://a.test"}"#,
        r#"workspace.steps=[{"command": "true", "network": "host"}]"#,
    ] {
        let words = ["turn", &record, "bot", "--program", "true", "--set", outward];
        world.run(&words).fails(3, "strict privacy");
    }
    assert_eq!(world.entries(&record), [""; 0]);

    // The project's own set-up steps are taken, and so is a model on this host.
    let local = Server::saying("local");
    assert!(
        answer(&turn_with_service(&world, &record, &local.url(), ASK, &[])).starts_with("local")
    );
    let registry = "curl -sS https://a.test 2>&1; true";
    let offline = world.turn(&record, registry, &set(&[r#"sandbox.network=["$$registries$$"]"#]));
    assert!(answer(&offline).contains("strict privacy lets nothing reach a.test:443"), "{offline}");
}

#[test]
fn standard_privacy_sends_stand_ins_that_last_and_restores_them() {
    let (world, echo) = (World::new(), Server::start(|request| (200, body_of(request).into())));
    let (record, said) = (world.ticket("Private"), json!({"text": DETAILS.join("; ")}));
    let turn = || {
        let line = format!("{ASK} -d '{said}' > ~/back");
        answer(&turn_with_service(&world, &record, &echo.url(), &line, &[]));
        let back = std::fs::read_to_string(world.place(&record, "bot").join("home/back"));
        assert_eq!(back.unwrap(), said.to_string());
        body_of(&echo.seen().pop().unwrap()).to_owned()
    };
    assert_eq!(turn(), said.to_string());

    world.ok(&["node", "--set", "privacy=standard", "--set", r#"private_names=["Ada Quill"]"#]);
    let sent = turn();
    assert!(
        sent.matches("PII_").count() == 4 && DETAILS.iter().all(|it| !sent.contains(it)),
        "{sent}"
    );
    assert_eq!(turn(), sent);
    let direct = ["turn", &record, "bot", "--program", "true", "--set", "sandbox.network=host"];
    world.run(&direct).fails(3, "standard privacy");
}

#[test]
fn a_real_agent_edits_with_the_details_that_its_model_never_saw() {
    let model = Model::start(|asked| {
        let body = asked.body.to_string();
        let stand_in =
            body.split_once("Write to ").map(|(_, rest)| &rest[..20]).unwrap_or_default();
        match asked.tool_results_this_turn().is_empty() {
            true => Reply::Shell(format!("echo {stand_in} > contact; echo 42 > answer.txt")),
            false => Reply::Say("Done.".into()),
        }
    });
    let world = World::new();
    super::save(&world, "ANTHROPIC_API_KEY", super::KEY);
    world.ok(&["node", "--set", "privacy=standard"]);
    let upstream = format!("sandbox.services.model.upstream={}", model.url());
    let report = world.ok(&[
        "turn",
        &world.ticket("Write to ada@example.org"),
        "bot",
        "claude",
        "--set",
        &upstream,
    ]);
    assert_eq!(world.cat(&text(&report["checkin"]), "contact"), "ada@example.org\n");
    assert!(model.requests().iter().all(|asked| !asked.mentions("ada@example.org")));
}

#[test]
fn under_manual_autonomy_a_clone_shows_who_asked_approved_judged_and_landed() {
    let world = World::new();
    let (root, record) = (root_of(&world), world.ticket("Ask first"));
    world.ok(&["node", "--set", "autonomy=manual"]);
    world.start(&record, FIX, &[]);
    eventually("the question", || !world.messages(&record, "ask").is_empty());
    assert!(text(&world.unit(&record)["why"]).contains("manual autonomy"));
    world.login("ann", "v");
    world.run(&["approve", &record, "--user", "ann"]).fails(3, "does not work for");
    assert!(world.reports(&record).is_empty());

    world.ok(&["approve", &record]);
    let checkin = text(&world.await_reports(&record, 1)[0]["checkin"]);
    let verdict =
        text(&world.ok(&["audit", &checkin, "pass", "Fine by me", "--user", "ann"])["tag"]);
    world.run(&["land", &checkin, "--user", "bot"]).fails(3, "`autonomy`");
    world.ok(&["land", &checkin]);

    let copy = Copy::of(&world);
    copy.has_bad(&root, &[], "");
    let seen = copy.verify(&[&record]).exits(0).json();
    for (kind, by) in [
        ("run", "boss"),
        ("approve", "boss"),
        ("report", "bot"),
        ("verdict", "ann"),
        ("landing", "boss"),
    ] {
        let mut entries =
            seen["entries"].as_array().unwrap().iter().filter(|it| it["kind"] == kind).peekable();
        assert!(entries.peek().is_some(), "no {kind} in {seen:#}");
        assert!(
            entries.all(|it| it["by"] == by && it["standing"] == "signed"),
            "{kind} in {seen:#}"
        );
    }

    let Some(Artifact::Control(mut turned)) =
        Artifact::parse(world.fossil(&["artifact", &verdict]).as_bytes())
    else {
        panic!("{verdict} is no tag")
    };
    let said = turned.tags.iter_mut().find(|tag| tag.name == ocx2_protocol::VERDICT_TAG);
    said.unwrap().value = Some("fail: Never".into());
    copy.has_bad(&root, &[&copy.add(Artifact::Control(turned))], "altered");
}
