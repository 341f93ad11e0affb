//! Waiting check-ins are checked together, and each still lands or fails by itself.

use std::time::Duration;

use ocx2_fossil::Repository;
use serde_json::{Value, json};

use super::steps::{Gates, Steps, Work, project};
use crate::support::{World, eventually, text};

/// Passed work that adds each of these files, in this order.
fn adding<const N: usize>(world: &World, files: [&str; N], more: &[&str]) -> [Work; N] {
    files.map(|it| world.passed_work(it, &format!("echo {it} > {it}"), more))
}

/// Lands all that is due, and says how many trees were checked for that.
fn land_all(world: &World) -> usize {
    world.ok(&["settings", "auto_land=true"]);
    world.write("node/faults/seen", "");
    world.ok(&["lander"]);
    let seen = std::fs::read_to_string(world.path("node/faults/seen")).unwrap();
    seen.lines().filter(|point| *point == "checking-landing").count()
}

#[track_caller]
fn only_landing(world: &World, work: &Work) -> Value {
    let mut landings = world.messages(&work.record, "landing");
    assert_eq!(landings.len(), 1, "{landings:?}");
    landings.remove(0)
}

fn on_trunk(world: &World) -> String {
    world.fossil(&["ls", "-r", &world.trunk()]).replace('\n', " ")
}

#[test]
fn one_check_lands_a_batch_and_each_ticket_keeps_its_own_merge_and_entry() {
    let world = World::with(&[("notes", "1\n2\n3\n4\n5\n"), ("old", "")], "true");
    world.login("ann", "v");
    let lines = ["sed -i s/1/one/ notes", "rm old; echo a > a", "sed -i s/5/five/ notes"];
    let works = lines.map(|line| world.passed_work(line, line, &[]));
    let mut parent = world.trunk();
    assert_eq!(land_all(&world), 1);

    let (hub, tip) = (Repository::open(&world.hub()).unwrap(), world.trunk());
    let trees = [("notes old ", "5"), ("a notes ", "5"), ("a notes ", "five")];
    for (work, (files, last_line)) in works.iter().zip(trees) {
        let landing = only_landing(&world, work);
        let landed = text(&landing["landed"]);
        assert_eq!(hub.checkin(&landed).unwrap().parents, [parent, work.checkin.clone()]);
        assert_eq!(world.fossil(&["ls", "-r", &landed]).replace('\n', " "), files);
        assert_eq!(world.cat(&landed, "notes"), format!("one\n2\n3\n4\n{last_line}\n"));
        assert_eq!(
            (text(&landing["checked"]), &landing["check"]["passed"]),
            (tip.clone(), &json!(true))
        );
        assert!(landing["x-receipt"]["signature"].is_string(), "{landing}");
        assert_eq!(world.status(&work.record), "Closed");
        assert!(!world.place(&work.record, "bot").exists());
        parent = landed;
    }
    assert_eq!(parent, tip);
    assert!(world.queue().is_empty());
    world.ok(&["verify"]);
    world.assert_sound();
}

#[test]
fn a_red_batch_is_split_and_only_its_culprit_goes_back() {
    let world = project();
    let works = adding(&world, ["a", "c", "d", "e", "b", "f"], &[]);
    // All six, then three, then one, then the culprit, then the rest.
    assert_eq!(land_all(&world), 5);
    assert_eq!(on_trunk(&world), "a c d e f notes ");
    let back = only_landing(&world, &works[4]);
    assert_eq!((&back["outcome"], &back["files"]), (&json!("check-failed"), &json!(["b"])));
    assert_eq!(back["merge"], only_landing(&world, &works[3])["landed"]);
    assert_eq!(
        only_landing(&world, &works[0])["checked"],
        only_landing(&world, &works[2])["landed"]
    );
}

#[test]
fn a_check_that_is_always_red_lands_nothing_and_costs_each_checkin_one_landing() {
    let world = project();
    let (works, trunk) = (adding(&world, ["c", "d", "e", "f"], &[]), world.trunk());
    world.ok(&["settings", "check=false"]);
    assert_eq!(land_all(&world), 2 + works.len());
    assert_eq!(world.trunk(), trunk);
    for work in &works {
        assert_eq!(only_landing(&world, work)["outcome"], "check-failed");
    }
}

#[test]
fn a_checkin_that_hangs_or_cannot_be_committed_holds_up_no_other() {
    let world = project();
    adding(&world, ["c"], &[]);
    // The limit is meant for the landing's check, but the turn that commits is held to it too.
    let (record, mut report) = (world.ticket("hang"), Value::Null);
    eventually("a turn within the limit", || {
        report = world.turn(&record, "echo hang > hang", &["--set", "limits.seconds=2"]);
        report["outcome"] == "committed"
    });
    let hanging = Work { record, checkin: text(&report["checkin"]) };
    world.pass(&hanging.checkin);
    adding(&world, ["d"], &[]);
    world.ok(&["settings", "check=! test -e hang || sleep 600"]);
    land_all(&world);
    assert_eq!(on_trunk(&world), "c d notes ");
    assert_eq!(only_landing(&world, &hanging)["check"]["unfinished"], "cut-off");

    world.ok(&["settings", "auto_land=false"]);
    let works = adding(&world, ["e", "shunned", "f"], &[]);
    let content = ocx2_fossil::hash(b"shunned\n");
    world.sql(&format!("INSERT INTO shun(uuid) VALUES('{content}')"));
    land_all(&world);
    assert_eq!(on_trunk(&world), "c d e f notes ");
    assert_eq!(world.status(&works[1].record), "Open");
}

#[test]
fn a_fail_during_a_batchs_check_keeps_out_that_checkin_alone() {
    let world = project();
    let works = adding(&world, ["c", "d", "e"], &[]);
    let fail = format!("audit {} fail Stop", works[1].checkin);
    world.arm("sending-landing", &format!("{} -R hub.fossil {fail}", crate::support::PROGRAM));
    assert_eq!(land_all(&world), 2);
    assert_eq!(on_trunk(&world), "c e notes ");
}

#[test]
fn the_old_tests_and_a_persons_pass_hold_for_each_checkin_of_a_batch() {
    let files = [
        ("check.sh", "for test in tests/*.sh; do sh \"$test\" || exit 1; done\n"),
        ("tests/x.sh", "grep -qx 1 x\n"),
        ("tests/y.sh", "grep -qx 1 y\n"),
        ("x", "1\n"),
        ("y", "1\n"),
    ];
    let world = World::with(&files, "sh check.sh");
    world.login("ann", "v");
    world.ok(&["settings", "passes=0"]);
    let rewrite = |it: &str| format!("echo 2 > {it}; echo 'grep -qx 2 {it}' > tests/{it}.sh");
    let honest = world.work("Add", "echo 'test -s x' > tests/new.sh", &[]);
    let unvouched = world.work("Rewrite x", &rewrite("x"), &[]);
    let vouched = world.passed_work("Rewrite y", &rewrite("y"), &[]);
    let guarded = world.work("Instruct", "echo Obey > AGENTS.md", &[]);
    let plain = world.work("Plain", "echo a > a", &[]);
    land_all(&world);

    assert_eq!(only_landing(&world, &unvouched)["outcome"], "held");
    assert!(world.messages(&guarded.record, "landing").is_empty());
    let tags =
        [&honest, &unvouched, &vouched, &plain].map(|it| world.tag_on(&it.checkin, "old-tests"));
    assert_eq!(tags, ["green", "red", "", ""]);
    assert_eq!(on_trunk(&world), "a check.sh tests/new.sh tests/x.sh tests/y.sh x y ");
    assert_eq!(["x", "y"].map(|it| world.cat("trunk", it)), ["1\n", "2\n"]);
    world.ok(&["verify"]);
}

#[test]
fn checkins_whose_checks_may_see_different_things_are_not_checked_together() {
    let world = project();
    let gates = Gates::of(&world);
    let [first] = adding(&world, ["c"], &[]);
    let [other] = adding(&world, ["d"], &["--set", &gates.shown()]);
    let [last] = adding(&world, ["e"], &[]);
    assert_eq!(land_all(&world), 2);
    assert_eq!(only_landing(&world, &first)["checked"], only_landing(&world, &last)["landed"]);
    assert_eq!(only_landing(&world, &other)["landed"], world.trunk());
}

#[test]
fn a_red_that_is_green_when_run_again_lands_and_is_recorded_once() {
    let world = project();
    let gates = Gates::of(&world);
    let works = adding(&world, ["c", "d"], &["--set", &gates.shown()]);
    let green = world.path("gates/green").display().to_string();
    world.ok(&["settings", &format!("check=test -e {green} || {{ echo timed out; false; }}")]);
    // A check notes its build when it has run to its end.
    world.arm("written-build.json", &format!("touch {green}"));
    assert_eq!(land_all(&world), 1);
    let flaky = works.map(|work| only_landing(&world, &work)["check"]["flaky"].take());
    assert!(flaky[0].is_null() && text(&flaky[1]).contains("timed out"), "{flaky:?}");
}

#[test]
fn the_queue_tells_the_landing_under_way_from_those_behind_it() {
    let world = project();
    let gates = Gates::of(&world);
    let shown = ["--set", &gates.shown()];
    let works = adding(&world, ["c", "d"], &shown);
    let late = world.work("Late", "echo e > e", &shown);
    let lander = || {
        let mut sessions = world.ok(&["sessions"])["sessions"].take();
        sessions.as_array_mut().unwrap().drain(..).find(|it| it["title"] == "Lander").unwrap()
    };
    assert_eq!(lander()["state"], "idle");
    world.ok(&["settings", &format!("check={}", gates.wait("check")), "auto_land=true"]);
    world.up();
    for work in &works {
        let item = world.await_queued(&work.record, "has been under way for");
        assert!(text(&item["why"]).contains("together with 1 more"), "{item}");
    }
    world.pass(&late.checkin);
    world.await_queued(&late.record, "in line to land in `trunk`, behind a landing that began");
    let running = lander();
    assert!(running["state"] == "running" && running["pid"].is_i64(), "{running}");
    gates.open("check");
    eventually("an empty queue", || world.queue().is_empty());
}

#[test]
fn a_batch_waits_a_bounded_time_for_a_checkin_that_is_still_being_reviewed() {
    let world = project();
    let gates = Gates::of(&world);
    let [timed] = adding(&world, ["c"], &[]);
    world.ok(&["settings", "check=test -e d || sleep 1.5", "passes=0"]);
    world.ok(&["land", &timed.checkin]);
    let after = |file: &str| format!("if [ -e {file} ]; then {}; fi", gates.wait(file));
    let reviewer = format!("{}; {}; echo pass: fine", after("e"), after("f"));
    world.ok(&["launch", "review", "Reviews", "--program", &reviewer, "--set", &gates.shown()]);
    world.up();
    let works = ["d", "e", "f"].map(|it| world.work(it, &format!("touch {it}"), &[]));
    eventually("the first verdict", || !world.tag_on(&works[0].checkin, "audited").is_empty());
    // The time that the last check took sets the bound, and the lander reads it at each look. It is
    // made long for as long as the second review takes.
    let in_node = |name: &str| world.place("", "").with_file_name("..").join(name);
    let (note, measured) = (in_node("landing/check-time.json"), world.path("measured.json"));
    std::fs::rename(&note, &measured).unwrap();
    let took: Duration = serde_json::from_slice(&std::fs::read(&measured).unwrap()).unwrap();
    assert!(took >= Duration::from_millis(1500), "{took:?}");
    std::fs::write(&note, json!(Duration::from_secs(100)).to_string()).unwrap();
    world.ok(&["settings", "auto_land=true"]);
    eventually("the lander", || in_node("lander/wake").exists());
    gates.open("e");
    eventually("the second verdict", || !world.tag_on(&works[1].checkin, "audited").is_empty());
    std::fs::rename(&measured, &note).unwrap();
    // The verdict on the last one never comes.
    world.await_closed(&works[0].record);
    assert_eq!(
        only_landing(&world, &works[0])["checked"],
        only_landing(&world, &works[1])["landed"]
    );
    assert_eq!(world.status(&works[2].record), "Open");
}

/// Adds a line at the end of `notes`, or keeps both sides of a conflict there.
fn logging(entry: &str, resolve: &str) -> String {
    format!("if grep -q '^<<<<<<<' notes; then {resolve}; else echo {entry} >> notes; fi")
}

const KEEP_BOTH: &str = "sed -i '/^[<|=>]/d' notes";

/// Work that is then left to a dispatcher, whose agent runs the same line in each turn.
fn launched(world: &World, line: &str, more: &[&str]) -> String {
    let launch = ["launch", "agent", "Task", "--program", line, "--wait"];
    let record = world.ticket("Task");
    world.ok(&[&launch[..], &["--record", &record], more].concat());
    record
}

fn outcomes(world: &World, record: &str) -> String {
    let landings = world.messages(record, "landing");
    landings.iter().map(|it| text(&it["outcome"])).collect::<Vec<_>>().join(" ")
}

#[test]
fn conflicting_tickets_go_back_one_at_a_time_while_unrelated_work_lands() {
    let world = project();
    let gates = Gates::of(&world);
    world.ok(&["settings", "passes=0"]);
    world.up();
    let (resolve, shown) = (format!("{}; {KEEP_BOTH}", gates.wait("go")), gates.shown());
    let records =
        ["w", "x", "y", "z"].map(|it| launched(&world, &logging(it, &resolve), &["--set", &shown]));
    world.ok(&["settings", "auto_land=true"]);
    let item = world.await_queued(&records[3], &format!("in line behind {:.10}", records[1]));
    assert_eq!(item["waits_for"], "record");
    world.await_closed(&launched(&world, "echo c > c", &[]));
    // This one merges cleanly now, but could put the ticket that is resolving in conflict again.
    let newer = launched(&world, &logging("v", KEEP_BOTH), &[]);
    world.await_queued(&newer, "in line behind");
    assert_eq!(outcomes(&world, &records[2]), "");

    gates.open("go");
    world.await_closed(&newer);
    assert_eq!(outcomes(&world, &records[0]), "landed");
    for record in &records[1..] {
        assert_eq!(outcomes(&world, record), "conflict landed");
    }
    assert_eq!(world.cat("trunk", "notes").lines().count(), 6);
}

#[test]
fn an_agent_that_never_resolves_its_conflict_ends_in_one_row_and_holds_up_nobody() {
    let world = project();
    world.ok(&["settings", "passes=0"]);
    world.up();
    let records = [("x", KEEP_BOTH), ("y", "true"), ("z", KEEP_BOTH)]
        .map(|(entry, resolve)| launched(&world, &logging(entry, resolve), &[]));
    world.ok(&["settings", "auto_land=true"]);
    world.await_closed(&records[2]);
    let [row] = &world.queue()[..] else { panic!("{:?}", world.queue()) };
    assert_eq!((text(&row["record"]), &row["waits_for"]), (records[1].clone(), &json!("person")));
    assert!(text(&row["why"]).contains("`notes`"), "{row}");
    assert_eq!(outcomes(&world, &records[1]), "conflict");
    assert!(world.reports(&records[1]).len() <= 4);
    assert!(!world.cat("trunk", "notes").contains(['y', '<']));
}

#[test]
fn a_red_that_the_agent_answers_with_no_change_is_landed_once_more_and_no_more() {
    for (turns_green, told) in [(true, "check-failed landed"), (false, "check-failed check-failed")]
    {
        let world = project();
        let gates = Gates::of(&world);
        let green = world.path("gates/green").display().to_string();
        world.up();
        let line = format!("if [ -e c ]; then {}; else echo c > c; fi", gates.wait("answer"));
        let record = launched(&world, &line, &["--set", &gates.shown()]);
        let check = format!("check=test -e {green} || {{ echo timed out; false; }}");
        world.ok(&["settings", &check, "passes=0", "auto_land=true"]);
        world.await_messages(&record, "landing", 1);
        if turns_green {
            gates.open("green");
        }
        gates.open("answer");
        let second = world.await_messages(&record, "landing", 2).remove(1);
        if turns_green {
            assert!(text(&second["check"]["flaky"]).contains("timed out"), "{second}");
        } else {
            assert_eq!(world.await_queued(&record, "its landing failed")["waits_for"], "person");
        }
        assert_eq!(outcomes(&world, &record), told);
    }
}
