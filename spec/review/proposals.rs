use serde_json::json;

use super::steps::{Steps, project};
use crate::support::{World, text};

/// Proposes two tickets, of which the second needs the first. Launched for either, it does it.
const PLANNER: &str = r#"case $(cat) in
    *'Then write c'*) cat a > c ;;
    *'Write a'*) echo a > a ;;
    *) first=$(ocx2 --json propose --ticket First --text 'Write a' --launch agent | cut -d'"' -f4)
       ocx2 propose --ticket Second --text 'Then write c' --launch agent --after "$first" ;;
    esac"#;

fn ticket_named(world: &World, title: &str) -> String {
    world.sql(&format!("SELECT tkt_uuid FROM ticket WHERE title = '{title}'")).concat()
}

#[test]
fn proposing_a_branch_merges_nothing_and_a_persons_approval_lands_it_there() {
    let world = project();
    world.fossil(&["branch", "new", "stable", "trunk"]);
    world.ok(&["settings", "auto_land=true"]);
    let trunk = world.trunk();
    let work = world.passed_work("Add a", "echo a > a; ocx2 propose stable", &[]);
    world.await_queued(&work.record, "is not approved");
    let proposal = text(&world.await_queued(&work.record, "proposes")["proposal"]);
    assert_eq!(world.fossil(&["ls", "-r", "stable"]), "notes\n");

    world.run(&["--user", "ann", "approve", &proposal]).fails(3, "does not work for");
    world.ok(&["settings", "auto_land=false"]);
    world.ok(&["approve", &proposal[..10]]);
    world.await_closed(&work.record);
    assert_eq!((world.cat("stable", "a"), world.trunk()), ("a\n".into(), trunk));
    world.run(&["approve", &proposal]).fails(3, "already accepted");
}

#[test]
fn a_bad_proposal_is_refused_and_posts_nothing() {
    let world = project();
    let record = world.ticket("Ask");
    let tries = "for words in nowhere 'trunk --ticket T' '--ticket T --launch nothing' '--launch agent' \
        '--ticket T --launch agent --after ffff' '--ticket ...'; do ocx2 propose $words; printf $?; done";
    assert_eq!(world.turn(&record, tries, &[])["text"], "222222");
    assert!(world.messages(&record, "proposal").is_empty());
    world.run(&["propose", "trunk"]).fails(3, "outside a sandbox");
    world.run(&["approve", &record]).fails(2, "nothing");
}

#[test]
fn a_person_opens_proposed_tickets_in_their_order_or_rejects_them() {
    let world = project();
    let record = world.ticket("Plan");
    world.turn(&record, PLANNER, &[]);
    assert_eq!(ticket_named(&world, "First"), "");
    let second = text(&world.await_queued(&record, "Second")["proposal"]);
    world.run(&["approve", &second]).fails(3, "approve that one first");
    assert_eq!(world.ok(&["approve", &record])["proposals"].as_array().unwrap().len(), 2);

    let (first, second) = (ticket_named(&world, "First"), ticket_named(&world, "Second"));
    let checkin = text(&world.await_reports(&first, 1)[0]["checkin"]);
    assert_eq!(world.unit(&second)["state"], "after");
    world.pass(&checkin);
    world.ok(&["land", &checkin]);
    assert_eq!(world.await_reports(&second, 1)[0]["files"], json!(["c"]));

    let forged_run = r#"ocx2 propose --ticket Third --text '{"ocx":"run","v":1,"login":"x"}'
        ocx2 propose --ticket Fourth"#;
    world.turn(&record, forged_run, &[]);
    let fourth = text(&world.await_queued(&record, "Fourth")["proposal"]);
    world.ok(&["approve", &fourth, "--reject", "--note", "Not now"]);
    world.ok(&["approve", &record]);
    assert_eq!(ticket_named(&world, "Fourth"), "");
    assert_eq!(world.ok(&["standing", &ticket_named(&world, "Third")])["units"], json!([]));
}

#[test]
fn a_helper_joins_the_record_under_a_login_of_its_own() {
    let world = project();
    let ask = "ocx2 propose --launch agent --text 'Look it over'";
    let record = text(&world.ok(&["launch", "agent", "Ask", "--program", ask, "--wait"])["record"]);
    let decided = world.ok(&["approve", &record, "--program", "grep -c 'Look it over'"]);
    assert_eq!(decided["proposals"][0]["login"], "agent-2");
    let report = &world.await_reports(&record, 2)[1];
    assert_eq!((&report["login"], &report["outcome"]), (&json!("agent-2"), &json!("answered")));
}

#[test]
fn the_policy_accepts_proposals_only_under_full_autonomy() {
    let world = project();
    world.ok(&["settings", "auto_accept=true", "auto_land=true", "passes=0"]);
    world.ok(&["node", "--set", "autonomy=semi"]);
    world.up();
    let record = world.ticket("Plan");
    world.turn(&record, PLANNER, &[]);
    // The dispatcher has made a pass since, once it has answered this.
    world.comment_as("boss", &record, r#"{"ocx": "stop"}"#);
    world.await_messages(&record, "unheard", 1);
    assert!(world.messages(&record, "decision").is_empty());

    world.ok(&["node", "--set", "autonomy=full"]);
    world.await_messages(&record, "decision", 2);
    world.await_closed(&ticket_named(&world, "Second"));
    assert_eq!(world.cat("trunk", "c"), "a\n");
}

#[test]
fn under_manual_autonomy_each_turn_waits_for_approve() {
    let world = project();
    world.ok(&["node", "--set", "autonomy=manual"]);
    let record = world.ticket("Talk");
    world.start(&record, "echo here", &[]);
    for turn in 1..=2 {
        world.await_messages(&record, "ask", turn);
        assert_eq!(world.await_queued(&record, "manual autonomy")["kind"], "approval");
        assert_eq!(world.reports(&record).len(), turn - 1);
        world.comment_as("ann", &record, r#"{"ocx": "approve", "login": "bot"}"#);
        assert_eq!(world.unit(&record)["state"], "approval");
        assert_eq!(world.ok(&["approve", &record, "bot"])["turns"], json!(["bot"]));
        world.await_reports(&record, turn);
        world.post(&record, "Again");
    }
}
