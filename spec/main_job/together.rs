//! A person and an agent on one branch: neither's work undoes the other's.

use serde_json::{Value, json};

use crate::support::{PROGRAM, World, run, text};

/// A hub whose check passes, a record whose unit has committed `line`, and that unit's branch.
fn begun(line: &str) -> (World, String, String) {
    let world = World::with(&[("a", "1\n"), ("bin", "\0one")], "true");
    // The backoffice locks the hub after each push, and `fossil commit` gives up at a writer.
    world.fossil(&["settings", "backoffice-disable", "1"]);
    world.await_backoffice();
    let record = world.ticket("Together");
    let branch = text(&world.turn(&record, line, &[])["branch"]);
    world.fossil_in("", &["open", "hub.fossil", &branch, "--workdir", "mine"]).exits(0);
    (world, record, branch)
}

/// A shell line that changes the person's checkout and commits it.
fn by_hand(world: &World, change: &str) -> String {
    let commit = "fossil addremove; fossil commit --hash --no-warnings -m 'By hand'";
    format!("cd {:?} && {change} && {commit}", world.path("mine"))
}

fn commit(world: &World, change: &str) {
    run(world.program("sh").args(["-c", &by_hand(world, change)]), b"").exits(0);
}

/// A turn during which the person commits, at one of its fault points.
fn overtaken(world: &World, record: &str, line: &str, point: &str, change: &str) -> Value {
    world.arm(point, &by_hand(world, change));
    let report = world.turn(record, line, &[]);
    assert!(world.path("node/faults/taken").exists());
    report
}

fn leaves(world: &World) -> usize {
    world.sql("SELECT 'x' FROM leaf").len()
}

#[test]
fn a_persons_commit_to_the_branch_is_built_on() {
    let (world, record, branch) = begun("echo 2 > a");
    commit(&world, "echo 3 > a");
    assert_eq!(world.turn(&record, "cp a b", &[])["files"], json!(["b"]));
    assert_eq!((&*world.cat(&branch, "b"), leaves(&world)), ("3\n", 2));
}

#[test]
fn a_persons_revert_stays_reverted() {
    let (world, record, branch) = begun("echo 2 > a; echo junk > junk");
    commit(&world, "echo 1 > a; rm junk");
    let report = world.turn(&record, "echo *", &[]);
    assert_eq!([&report["outcome"], &report["text"]], ["answered", "a bin"]);
    assert_eq!(world.cat(&branch, "a"), "1\n");
}

#[test]
fn committed_work_is_no_leftover() {
    let (world, record, _) = begun("echo 2 > a");
    world.ok(&["terminate", &record, "bot"]);
    assert_eq!(world.sql("SELECT filename FROM attachment"), [""; 0]);
}

#[test]
fn a_conflict_is_remembered_until_it_is_settled() {
    let (world, record, branch) = begun("echo 2 > a");
    world.turn(&record, "echo agent > a; false", &[]);
    for change in ["echo person > a", "echo unrelated > other"] {
        commit(&world, change);
        let report = world.turn(&record, "true", &[]);
        assert!(text(&report["summary"]).contains("markers of a merge conflict"), "{report}");
    }
    let report = world.turn(&record, "echo both > a", &[]);
    assert!(text(&report["text"]).contains("settles merge conflicts in `a`"), "{report}");
    assert_eq!(world.cat(&branch, "a"), "both\n");
}

#[test]
fn a_commit_during_the_check_is_merged_and_checked_again() {
    let (world, record, branch) = begun("echo 2 > a");
    let report = overtaken(&world, &record, "echo 3 > a", "writing-check", "echo late > late");
    assert_eq!(report["files"], json!(["a"]));
    assert_eq!([world.cat(&branch, "a"), world.cat(&branch, "late")], ["3\n", "late\n"]);
    assert!(world.place(&record, "bot").join("check/late").exists());
    assert_eq!(leaves(&world), 2);
}

#[test]
fn a_conflict_without_markers_is_told_before_anything_is_committed() {
    let (world, record, branch) = begun("echo 2 > a");
    let (agent, person) = (r"printf '\0agent' > bin", r"printf '\0person' > bin");
    let report = overtaken(&world, &record, agent, "writing-check", person);
    assert_eq!(report["outcome"], "check-failed");
    assert!(text(&report["summary"]).starts_with("`bin` conflicts"), "{report}");
    let report = world.turn(&record, "true", &[]);
    assert!(text(&report["summary"]).starts_with("`bin~theirs` is the other side"), "{report}");
    assert_eq!(world.cat(&branch, "bin"), "\0person");
    world.turn(&record, "cat bin~theirs >> bin; rm bin~theirs", &[]);
    assert_eq!(world.cat(&branch, "bin"), "\0agent\0person");
}

#[test]
fn one_side_of_a_fork_does_not_land() {
    let (world, record, _) = begun("echo 2 > a");
    let report = overtaken(&world, &record, "echo 3 > a", "sending-bot", "echo late > late");
    let checkin = text(&report["checkin"]);
    world.ok(&["audit", &checkin, "pass", "Fine."]);
    world.run(&["land", &checkin]).fails(3, "is forked");
}

#[test]
fn a_text_that_grew_by_many_lines_is_merged() {
    let (world, record, _) = begun("seq 100 > a");
    world.turn(&record, "seq 200000 > a; false", &[]);
    commit(&world, "seq 0 100 > a");
    let report = world.turn(&record, "seq 0 200000 | cmp - a", &[]);
    assert_eq!(report["outcome"], "committed", "{report}");
}

#[test]
fn taking_the_other_side_settles_a_conflict() {
    let (world, record, _) = begun("echo 2 > a");
    world.turn(&record, "echo agent > a; false", &[]);
    commit(&world, "echo person > a");
    let told = "grep -c 'Resolve the merge conflicts'; echo person > a";
    assert_eq!([(); 2].map(|()| world.turn(&record, told, &[])["text"].take()), ["1", "0"]);
}

#[test]
fn a_tree_without_its_note_undoes_nothing_and_commits_no_markers() {
    let (world, record, branch) = begun("echo 2 > a");
    let note = world.place(&record, "bot").join("checkout.json");
    world.arm("writing-check", "kill -9 $PPID");
    world.run(&["turn", &record, "bot", "--program", "echo agent > a"]);
    std::fs::remove_file(&note).unwrap();
    commit(&world, "echo person > a; echo new > new");
    for _ in 0..2 {
        let report = world.turn(&record, "cat new", &[]);
        assert!(text(&report["summary"]).contains("markers of a merge conflict"), "{report}");
        std::fs::remove_file(&note).unwrap();
    }
    assert_eq!(world.cat(&branch, "a"), "person\n");
}

/// A check-in whose landing was sent back, since trunk had this change.
fn sent_back(change: &str) -> (World, String, String) {
    let (world, record, branch) = begun("echo agent > a; echo '*.log' > .gitignore");
    commit(&world, &format!("fossil update trunk && echo trunk > a && {change}"));
    let checkin = text(&world.reports(&record)[0]["checkin"]);
    world.ok(&["audit", &checkin, "pass", "Fine."]);
    world.run(&["land", &checkin]).exits(1);
    (world, record, branch)
}

#[test]
fn settling_a_landing_keeps_trunks_files_that_a_pattern_ignores() {
    let (world, record, branch) = sent_back("echo kept > expected.log");
    assert_eq!(world.turn(&record, "echo both > a", &[])["outcome"], "committed");
    assert_eq!(world.cat(&branch, "expected.log"), "kept\n");
}

#[test]
fn a_persons_own_merge_takes_the_place_of_the_trees() {
    let (world, record, branch) = sent_back("echo t > unwanted");
    assert_eq!(world.turn(&record, "true", &[])["outcome"], "check-failed");
    let merge = "fossil merge trunk; echo both > a; rm unwanted a-*";
    commit(&world, &format!("fossil update {branch} && {merge}; true"));
    let report = world.turn(&record, "echo * $(cat a)", &[]);
    assert_eq!([&report["outcome"], &report["text"]], ["answered", "a bin both"]);
}

#[test]
fn a_persons_later_commit_is_not_left_behind_by_landing() {
    let (world, record, _) = begun("echo bad > bad");
    let checkin = text(&world.reports(&record)[0]["checkin"]);
    world.ok(&["audit", &checkin, "pass", "Fine."]);
    commit(&world, "rm bad");
    let why = text(&world.ok(&["queue"])["items"][0]["why"]);
    assert!(why.contains("its branch has the later check-in"), "{why}");
    world.ok(&["land", &checkin]);
    assert_eq!(world.sql("SELECT status FROM ticket"), ["Open"]);
}

#[test]
fn the_queue_and_the_next_turn_know_what_a_person_did_with_the_branch() {
    let (world, record, branch) = begun("echo 2 > a");
    world.ok(&["audit", &text(&world.reports(&record)[0]["checkin"]), "pass", "Fine."]);
    world.fossil(&["branch", "close", &branch]);
    let item = world.ok(&["queue"])["items"][0].take();
    assert_eq!([&item["why"], &item["can_land"]], [&json!("its branch is closed"), &json!(false)]);
    assert!(text(&world.turn(&record, "true", &[])["text"]).contains("no longer holds"));
    commit(&world, &format!("fossil update trunk && fossil merge {branch}"));
    assert_eq!(world.ok(&["queue"])["items"], json!([]));
}

#[test]
fn a_merge_onto_a_full_disk_keeps_the_trees_own_edits() {
    let (world, record, branch) = begun("seq 5000 > a");
    world.turn(&record, "sed -i 1iagent a; false", &[]);
    commit(&world, "seq 6000 > a");
    let script = r#"set -e
        mv node was; mkdir node; mount -t tmpfs -o size=8m,mode=700 none node; cp -a was/. node
        mkdir node/faults; : > node/faults/seen
        echo "head -c 9000000 /dev/zero > $PWD/node/filler" > node/faults/writing-tree
        if "$0" -R hub.fossil turn "$1" bot command --program true; then exit 9; fi
        rm node/filler
        "$0" -R hub.fossil turn "$1" bot command --program true"#;
    world.with_own_mounts(script, &[PROGRAM, &record]).exits(0);
    let merged = world.cat(&branch, "a");
    assert!(merged.starts_with("agent\n1\n") && merged.ends_with("\n6000\n"), "{merged:.50}");
}

#[test]
fn a_hub_stays_the_hub_after_it_pushes_to_a_mirror() {
    let world = World::new();
    world.fossil_in("", &["clone", "--no-open", "hub.fossil", "mirror.fossil"]).exits(0);
    world.fossil(&["push", "mirror.fossil"]);
    assert_eq!(world.sql("SELECT name FROM config WHERE name = 'last-sync-url'").len(), 1);
    world.up();
    world.ok(&["down"]);
    world.run(&["up", "-R", "mirror.fossil"]).fails(3, "clone");

    world.await_backoffice();
    std::fs::rename(world.hub(), world.path("moved.fossil")).unwrap();
    world.run(&["init", "-R", "moved.fossil"]).fails(3, "fossil remote off");
    world.fossil_in("", &["remote", "off", "-R", "moved.fossil"]).exits(0);
    world.ok(&["init", "-R", "moved.fossil"]);
}

#[test]
fn a_tree_follows_line_ends_that_a_person_changes() {
    let (world, record, _) = begun("echo 2 > a");
    for (change, size) in [("echo 'a eol=crlf' > .gitattributes", "3"), (": > .gitattributes", "2")]
    {
        commit(&world, &format!("{change}; fossil add .gitattributes"));
        let report = world.turn(&record, "wc -c < a", &[]);
        assert_eq!([&report["outcome"], &report["text"]], ["answered", size]);
    }
}
