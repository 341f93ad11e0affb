//! `ocx2 diff`, what reports point out, and comments on lines.

use serde_json::{Value, json};

use super::steps::Steps;
use crate::support::{PROGRAM, World, run, text};

fn numbered() -> String {
    (1..=30).map(|number| format!("line {number}\n")).collect()
}

fn paths(shown: &Value) -> Vec<String> {
    shown["files"].as_array().unwrap().iter().map(|file| text(&file["path"])).collect()
}

fn shell(world: &World, line: &str) -> String {
    run(world.program("sh").args(["-ec", line]).env("OCX2", PROGRAM), b"").exits(0).out
}

/// Another turn of `bot` on a record, and its check-in.
fn again(world: &World, record: &str, line: &str) -> String {
    let report = world.turn(record, line, &[]);
    assert_eq!(report["outcome"], "committed", "{report}");
    text(&report["checkin"])
}

#[test]
fn the_patch_is_what_landing_changes_and_git_applies_it() {
    let long = numbered();
    let files =
        [("a", &*long), ("old name", &*long.replace("line", "row")), ("gone", "x\n"), ("run", "y")];
    let world = World::with(&files, "true");
    let first = r#"sed -i 's/^line 20$/twenty\r/' a; mkdir d; echo z >> 'old name'; mv 'old name' 'd/né "w'; rm gone"#;
    let work = world.work("Many kinds", first, &[]);
    let second =
        r"chmod +x run; printf '\0\1' > blob; printf 'caf\351\n' > latin; ln -s a link; : > empty";
    again(&world, &work.record, second);
    let other = world.work("Meanwhile", "sed -i '1i top' a; echo other > other", &[]);
    world.ok(&["audit", &other.checkin, "pass", "--land"]);
    crate::support::eventually("the landing", || {
        world.ok(&["diff", &other.checkin])["landed"] == true
    });

    let shown = world.ok(&["diff", &work.record]);
    assert_eq!(paths(&shown), ["a", "blob", "d/né \"w", "empty", "gone", "latin", "link", "run"]);
    let files = &shown["files"];
    assert_eq!((&files[2]["from"], &files[2]["added"]), (&json!("old name"), &json!(1)));
    assert_eq!((&files[1]["binary"], &files[7]["mode"]), (&json!(true), &json!("executable")));
    assert_eq!(files[0]["shifts"], json!([[2, -1]]));
    assert!(text(&files[5]["hunks"]).contains(r"+caf\xe9"), "{shown}");
    let stat = world.plain(&["diff", &work.record, "--stat"]).exits(0).out;
    assert!(stat.contains("deleted  gone") && stat.contains("8 files, +4 -2"), "{stat}");

    let take_trunk = |folder: &str| {
        format!("fossil tarball trunk t.tgz --name {folder} -R hub.fossil; tar xf t.tgz")
    };
    shell(
        &world,
        &format!("{}; $OCX2 diff -R hub.fossil {} > p", take_trunk("before"), work.record),
    );
    world.ok(&["audit", &work.record, "pass"]);
    world.ok(&["land", &text(&shown["checkin"])]);
    shell(&world, &take_trunk("after"));
    shell(&world, "cd before; git apply ../p; test -x run; test \"$(readlink link)\" = a");
    shell(&world, "diff -r -x link before after");
    shell(&world, &format!("$OCX2 diff -R hub.fossil {} | cmp - p", work.record));
}

#[test]
fn comments_reach_the_agent_with_their_code_and_are_followed_across_a_merge() {
    let world = World::with(&[("a", &numbered()), ("shared", "base\n")], "true");
    let work = world.work(
        "Edit",
        "sed -i 's/^line 5$/five/; s/^line 25$/later/' a; echo mine > shared",
        &[],
    );
    world.run(&["diff", &work.record, "--since-verdict"]).fails(2, "no verdict");
    let fail = |comments: &[&str]| {
        let comments = comments.iter().flat_map(|it| ["--comment", it]);
        world.run(&Vec::from_iter(["audit", &work.checkin, "fail"].into_iter().chain(comments)))
    };
    fail(&["b:1: No"]).fails(2, "names no line");
    fail(&["a:99: No"]).fails(2, "its last is 30");
    fail(&["a:4-5: Use digits", "a:25: And here"]).exits(0);
    let report = world.turn(&work.record, "cat; sed -i 's/^five$/5/; 1i new' a", &[]);
    assert!(
        text(&report["text"]).contains("`a:4-5`: Use digits\n\n```\nline 4\nfive\n```"),
        "{report}"
    );

    let other = world.work("Meanwhile", "echo theirs > shared; echo other > other", &[]);
    world.ok(&["audit", &other.checkin, "pass"]);
    world.ok(&["land", &other.checkin]);
    assert_eq!(world.ok(&["diff", &work.record])["conflicts"], json!(["shared"]));
    world.login("ann", "vrw");
    world.pass(&text(&report["checkin"]));
    world.run(&["land", &text(&report["checkin"])]).exits(1);
    let merged = again(&world, &work.record, "echo both > shared");
    assert_eq!(world.cat(&merged, "other"), "other\n");

    let since = world.ok(&["diff", &work.record, "--since-verdict"]);
    assert_eq!(paths(&since), ["a", "shared"]);
    assert!(!text(&since["files"][0]["hunks"]).contains("later"), "{since}");
    assert_eq!(paths(&world.ok(&["diff", &merged, "--turn"])), ["shared"]);
    let comments = &since["verdicts"][0]["comments"];
    assert_eq!((&comments[0]["changed"], &comments[1]["changed"]), (&json!(true), &json!(false)));
    assert_eq!(comments[1]["now"], json!(["a", 26]));

    let late = fail(&["a:1: Too late"]).exits(0).json();
    assert!(text(&late["notice"]).contains(&format!("replaced by {}", &merged[..10])), "{late}");
    assert!(world.ok(&["diff", &merged]).to_string().contains("Too late"));
    world.ok(&["audit", &merged, "pass"]);
    world.ok(&["audit", &merged, "withdraw"]);
    world.run(&["land", &merged]).fails(3, "0 of the 1");
    world.run(&["audit", &merged, "withdraw"]).fails(2, "has no pass");
}

#[test]
fn a_red_turns_changes_are_read_from_a_clone_without_its_secret_files() {
    let world = World::new();
    let record = world.ticket("Try");
    assert_eq!(world.turn(&record, "echo 43 > answer.txt", &[])["outcome"], "check-failed");
    let report = world.turn(&record, "echo KEY=hidden > .env; exit 1", &[]);
    assert!(text(&report["text"]).contains("The patch leaves out `.env`"), "{report}");
    world.fossil_in("", &["clone", "hub.fossil", "clone.fossil"]).exits(0);
    let patch = world.plain(&["-R", "clone.fossil", "diff", &record]).exits(0).out;
    assert!(patch.contains("-41\n+43\n") && !patch.contains("hidden"), "{patch}");
    world.run(&["diff", &record, "--turn", "--uncommitted"]).fails(2, "exclude each other");
    world.run(&["diff", &world.ticket("Nothing yet")]).fails(2, "no agent has committed");
}

#[test]
fn a_stopped_turns_changes_are_shown() {
    let world = World::new();
    let record = world.ticket("Try");
    world.start(&record, "echo half > answer.txt; touch ~/began; sleep 100", &[]);
    let began = || world.place(&record, "bot").join("home/began").exists();
    crate::support::eventually("the edit", began);
    world.ok(&["stop", &record, "bot"]);
    world.await_reports(&record, 1);
    let shown = world.ok(&["diff", &record, "--uncommitted"]);
    assert!(text(&shown["files"][0]["hunks"]).contains("+half"), "{shown}");
}

#[test]
fn the_report_the_queue_and_the_reviewer_are_told_what_the_whole_branch_does() {
    let files = [
        ("check.sh", "true\n"),
        ("tests/test_a.py", "def test_a():\n    assert 1\n"),
        ("tests/test_b.py", "def test_b():\n    assert 1\n"),
        ("web/composer.json", r#"{"require": {"old": "1"}}"#),
    ];
    let world = World::with(&files, "sh check.sh");
    let first = r#"echo : > check.sh; rm tests/test_a.py; sed -i s/1/2/ tests/test_b.py; printf '\0' > blob
        echo '{"require": {"old": "2", "left-pad": "1"}}' > web/composer.json
        printf '[packages.rand]\nversion = "1"\n' > web/Pipfile; echo 'gem "rake"' > web/Gemfile"#;
    let work = world.work("Gut it", first, &[]);
    let report = world.turn(&work.record, "echo more > notes", &[]);
    let checkin = text(&report["checkin"]);
    let reviewer = "printf 'fail: No\\nnotes:1: Why?\\n\\n'; grep '^It '";
    let queue = world.plain(&["queue"]).out;
    world.ok(&["launch", "review", "Desk", "--runner", "command", "--program", reviewer, "--wait"]);
    assert!(text(&report["text"]).contains("Files: `notes`."), "{report}");
    for said in [text(&report["text"]), queue, world.tag_on(&checkin, "audited")] {
        for notice in [
            "removes the test file `tests/test_a.py`",
            "changes the check's own file `check.sh`",
            "changes tests: `tests/test_b.py`",
            "adds binary files: `blob`",
            "adds dependencies: `left-pad`, `rake`, `rand`",
        ] {
            assert!(said.contains(notice), "{notice}: {said}");
        }
    }
    let verdicts = world.ok(&["diff", &checkin])["verdicts"].take();
    assert_eq!(verdicts.as_array().unwrap().last().unwrap()["comments"][0]["code"], "more\n");
}

#[test]
fn a_terminal_spells_out_hidden_characters_and_a_huge_change_says_what_it_leaves_out() {
    let world = World::with(&[("a", "a\n")], "true");
    let line =
        r#"printf '\033[2Jx\342\200\256y\n' > "$(printf 'n\342\200\256')"; seq 100000 > huge"#;
    let work = world.work("Odd", line, &[]);
    let on_terminal = format!(
        "TERM=xterm PAGER='tee paged' script -qec \"$OCX2 diff -R hub.fossil {}\" /dev/null",
        work.record
    );
    shell(&world, &on_terminal);
    let paged = std::fs::read_to_string(world.path("paged")).unwrap();
    assert!(paged.contains("\x1b[32m+<U+001B>[2Jx<U+202E>y\x1b[0m"), "{paged}");
    assert!(
        paged.contains("n<U+202E>") && paged.contains("100000 changed lines are folded"),
        "{paged}"
    );
    let huge = &world.ok(&["diff", &work.record])["files"][0];
    assert_eq!((&huge["added"], &huge["left_out"]), (&json!(100_000), &json!(98_001)));
    assert_eq!(world.plain(&["diff", &work.record, "huge"]).out.lines().count(), 100_006);
}

#[test]
fn a_report_names_a_renamed_file_once() {
    let world = World::with(&[("old", "one\ntwo\nthree\n")], "test -e done");
    let record = world.ticket("Move it");
    let red = world.turn(&record, "mv old new; echo 4 >> new", &[]);
    assert!(text(&red["text"]).contains("not committed: `old` renamed to `new`."), "{red}");
    let green = world.turn(&record, "echo > done", &[]);
    assert!(text(&green["text"]).contains("Files: `done`, `old` renamed to `new`."), "{green}");
    assert_eq!(green["files"], serde_json::json!(["done", "new", "old"]));
}

#[test]
fn a_shunned_file_can_be_replaced_by_one_of_another_name() {
    let world = World::with(&[("leak", "shunned words\n")], "true");
    let record = world.ticket("Take it out");
    world.turn(&record, "true", &[]);
    let leak = ocx2_fossil::hash(b"shunned words\n");
    world.fossil(&["sql", &format!("INSERT INTO shun(uuid, mtime) VALUES('{leak}', now())")]);
    world.fossil(&["rebuild"]);
    let report = world.turn(&record, "rm leak; echo words > example", &[]);
    assert_eq!(report["outcome"], "committed", "{report}");
    assert!(text(&report["text"]).contains("Files: `example`, `leak`."), "{report}");
}
