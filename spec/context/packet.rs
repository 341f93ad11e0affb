//! The continuity packet, the passport, events and suggestions.

use serde_json::json;

use super::{comment_all, field_of_each, inside, over_mcp, real_tokens};
use crate::support::{World, eventually, run, text};

const NOISY: &str = "seq 3000; echo expected 42, found $(cat answer.txt), pid $$; false";

fn fail(world: &World, record: &str, answer: u32) -> String {
    let line = format!("echo {answer} > answer.txt; echo Tried {answer}");
    let report = world.turn(record, &line, &["--check", NOISY]);
    assert_eq!(report["outcome"], "check-failed");
    text(&report["entry"])
}

#[test]
fn a_fresh_runner_on_500_entries_gets_the_task_and_the_last_failure_in_2000_tokens() {
    let world = World::new();
    let record = world.ticket("Repair the answer");
    let asked = world.post(&record, "The file must hold the number from the guide.");
    let chatter = |number| {
        format!(
            "Remark {number}: 日本語 {} fn a(b: &mut T) {{}}",
            ocx2_fossil::hash(&[7]).repeat(4)
        )
    };
    comment_all(&world, (0..500).map(|number| (record.clone(), chatter(number))));
    fail(&world, &record, 40);
    let last = fail(&world, &record, 43);

    let (shown, given) = (
        world.plain(&["context", &record]).exits(0).out,
        world.run(&["context", &record]).exits(0),
    );
    for form in [&shown, &given.out] {
        assert!(
            form.contains("number from the guide") && form.contains("expected 42, found 43"),
            "{form}"
        );
        assert!(form.contains("over the token budget"));
        assert!(real_tokens(&world, form) <= 2_000);
    }
    let packet = given.json();
    assert!(asked.starts_with(&text(&packet["goal"][0]["hash"])));
    assert!(last.starts_with(&text(&packet["check"][0]["hash"])));
    let tried = field_of_each(&packet["tried"], "text");
    assert!(tried[0].contains("Tried 43") && tried[1].contains("Tried 40"), "{tried:?}");
    assert_eq!(packet["files"][0]["text"], "not committed: answer.txt");
    assert_eq!(packet["next"][0]["text"], "Make the last check pass");
    assert!(text(&packet["blockers"][0]["text"]).starts_with("Needs a person"));

    let small = world.run(&["context", &record, "--tokens", "500"]).exits(0).out;
    assert!(
        small.contains("from the guide")
            && small.contains("found 43")
            && real_tokens(&world, &small) <= 500,
        "{small}"
    );
    world.run(&["context", &record, "--tokens", "3"]).fails(2, "500");

    let prompt = inside(&world, &record, "cat", &["--set", "process.context_tokens=1400"]);
    assert!(prompt.contains("from the guide") && prompt.contains("found 43"), "{prompt}");
    assert!(real_tokens(&world, &prompt) <= 2_000);
    let whole = inside(&world, &record, "cat", &[]);
    assert!(whole.contains("Remark 0:") && whole.contains("Remark 499:"));
}

#[test]
fn it_is_the_same_on_every_surface_and_without_the_index() {
    let world = World::new();
    let record = world.ticket("Repair the answer");
    world.turn(&record, "echo 42 > answer.txt", &[]);
    let line = "ocx2 context >~/packet; until [ -e ~/go ]; do sleep 0.1; done";
    world.start(&record, line, &[]);
    let home = world.place(&record, "bot").join("home");
    let bound = || std::fs::read_to_string(home.join("packet")).unwrap_or_default();
    eventually("the bound packet", || bound().ends_with('\n'));

    let outside = world.plain(&["context", &record]).exits(0).out;
    assert!(outside.contains("committed: answer.txt"), "{outside}");
    assert_eq!(bound(), outside);
    assert_eq!(
        text(&over_mcp(&world, "context", json!({"record": record}))["content"][0]["text"]).trim(),
        outside.trim()
    );
    let page = format!("{}/ext/ocx2/context?record={record}", world.up());
    let served =
        run(world.program("curl").args(["-sS", "-H", "Accept: application/json", &page]), b"");
    assert_eq!(served.json(), world.ok(&["context", &record]));
    let mut elsewhere = world.program(crate::support::PROGRAM);
    elsewhere
        .env("OCX2_HOME", world.path("other"))
        .arg("-R")
        .arg(world.hub())
        .args(["context", &record]);
    assert_eq!(run(&mut elsewhere, b"").exits(0).out, outside);
    std::fs::write(home.join("go"), "").unwrap();
}

#[test]
fn policy_comes_first_and_the_packet_says_what_it_withheld() {
    let world = World::new();
    let record = world.ticket("Repair the answer");
    for name in ["stranger", "banned"] {
        world.login(name, "i");
        world.comment_as(name, &record, &format!("Words of {name}"));
        world.login(name, "c");
    }
    let hub = rusqlite::Connection::open(world.hub()).unwrap();
    hub.busy_timeout(std::time::Duration::from_secs(60)).unwrap();
    hub.execute("UPDATE user SET pw = '', cap = '' WHERE login = 'banned'", []).unwrap();
    drop(hub);
    world.post(&record, "The key is hunter2-hunter2-hunter2");
    run(&mut world.command(&["secret", "set", "KEY"]), b"hunter2-hunter2-hunter2").exits(0);

    let packet = world.ok(&["context", &record]);
    assert_eq!(
        packet["withheld"],
        json!([{"count": 2, "why": "entries from logins that may not check in"}])
    );
    assert!(
        !packet.to_string().contains("Words of") && !packet.to_string().contains("hunter2"),
        "{packet}"
    );
    let line = "cat; ocx2 context; ocx2 search Words";
    assert!(!inside(&world, &record, line, &[]).contains("Words of"));
    let open = inside(&world, &record, line, &["--set", "process.outsiders=true"]);
    assert!(open.matches("Words of").count() >= 5, "{open}");

    let other = world.ticket("Another");
    assert!(
        inside(&world, &record, &format!("ocx2 context {other}"), &[]).contains("only your own")
    );
    world.fossil(&["user", "capabilities", "nobody", ""]);
    world.run(&["--user", "stranger", "context", &record]).fails(3, "read tickets");
    world.run(&["context"]).fails(2, "no record");
}

#[test]
fn a_passport_says_who_the_agent_is_and_what_it_may_do() {
    let world = World::new();
    let record = world.ticket("Who am I");
    world.run(&["context", &record, "--passport"]).fails(2, "no run");
    let said = inside(
        &world,
        &record,
        "ocx2 context --passport",
        &["--set", "sandbox.network=[\"127.0.0.1:9\"]"],
    );
    let (may, may_not) = said.split_once("## May not").unwrap();
    assert!(
        may.contains("Passport of `bot`")
            && may.contains("commit to `bot/")
            && may.contains("reach 127.0.0.1:9"),
        "{said}"
    );
    assert!(may_not.contains("change .fossil-settings") && may_not.contains("seconds: 3600"));
}

#[test]
fn events_are_coalesced_pass_the_same_policy_and_wake_nobody() {
    let world = World::new();
    let record = world.ticket("Edit");
    world.turn(&record, "true", &[]);
    let event = |more: &[&str]| world.ok(&[&["event", "--record", &record], more].concat());
    std::thread::scope(|scope| {
        (0..6).for_each(|_| drop(scope.spawn(|| event(&["focus", "src/a.rs"]))))
    });
    assert_eq!(world.messages(&record, "event").len(), 1);
    assert_eq!(event(&["focus", "src/a.rs", "--seconds", "0"])["coalesced"], false);

    event(&["failure", "test_parse <script>"]);
    event(&["passed"]);
    assert_eq!(event(&["failure", "test_parse <script>"])["coalesced"], false);
    event(&["blocker", "The database is down"]);
    event(&["next", "Try the other parser"]);
    let packet = world.ok(&["context", &record]);
    assert_eq!(
        [&packet["tried"][0]["text"], &packet["blockers"][0]["text"], &packet["next"][0]["text"]],
        ["test_parse <script>", "The database is down", "Try the other parser"]
    );
    assert!(field_of_each(&packet["recent"], "text").contains(&"focus: src/a.rs".into()));
    assert!(!world.entries(&record).concat().contains("<script>"));
    event(&["unblocked", "The database"]);
    assert_eq!(world.ok(&["context", &record])["blockers"], json!([]));
    assert_eq!(world.unit(&record)["pending"], json!([]));

    world.login("reader-only", "r");
    world.fossil(&["user", "capabilities", "anonymous", ""]);
    world
        .run(&["--user", "reader-only", "event", "focus", "x", "--record", &record])
        .fails(3, "comment");
    world.run(&["event", "two words", "x", "--record", &record]).fails(2, "one word");
}

#[test]
fn a_suggestion_gives_its_evidence_and_has_a_cooldown() {
    let world = World::new();
    let record = world.ticket("Stuck");
    let suggestions = || world.ok(&["context", &record])["suggestions"].take();
    let mut reports = vec![fail(&world, &record, 40), fail(&world, &record, 40)];
    assert_eq!(suggestions(), json!([]));
    reports.push(fail(&world, &record, 40));
    let (suggestion, entries) = (suggestions()[0].take(), world.entries(&record).len());
    let evidence: Vec<_> = reports.iter().rev().map(|hash| &hash[..12]).collect();
    assert_eq!(suggestion["evidence"], json!(evidence));
    let advice = text(&suggestion["text"]);
    let (name, words) = advice.split_once(": ").unwrap();
    assert!(words.contains("the same way 3 times"));
    assert_eq!(
        (suggestions()[0].take(), world.entries(&record).len()),
        (suggestion.clone(), entries)
    );

    world.ok(&["event", "dismiss", name, "--record", &record, "--seconds", "600"]);
    assert_eq!(suggestions(), json!([]));
    assert!(world.plain(&["context", &record]).out.contains("dismissed suggestions: 1"));
    super::age(&world, "1 hour");
    assert_eq!(suggestions()[0], suggestion);
}

#[test]
fn a_stream_of_notes_pushes_out_no_open_blocker() {
    let world = World::new();
    let record = world.ticket("Busy");
    for (kind, words) in [("blocker", "No key"), ("blocker", "No disk"), ("unblocked", "No disk")] {
        world.ok(&["event", kind, words, "--record", &record]);
    }
    let focus = |n: u32| json!({"ocx": "event", "v": 1, "kind": "focus", "text": n.to_string()});
    super::comment_all(&world, (0..250).map(|n| (record.clone(), focus(n).to_string())));
    let packet = world.ok(&["context", &record]);
    assert_eq!(packet["recent"][0]["text"], "focus: 249");
    assert_eq!(field_of_each(&packet["blockers"], "text"), ["No key"]);
}

#[test]
fn facts_that_the_caller_may_not_read_are_counted_as_withheld() {
    let world = World::new();
    let thread = text(&world.ok(&["create", "--thread", "--title", "Talk"])["record"]);
    world.ok(&["memory", "add", "Kept on a ticket"]);
    for name in ["nobody", "anonymous"] {
        world.fossil(&["user", "capabilities", name, ""]);
    }
    world.login("guest", "2");
    let packet = world.ok(&["--user", "guest", "context", &thread]);
    let withheld = json!([{"count": 1, "why": "facts that you may not read"}]);
    assert_eq!((&packet["facts"], &packet["withheld"]), (&json!([]), &withheld));
}
