//! Who starts from a prepared tree, and what each of them sees of the others.

use serde_json::json;

use super::{FRESH, shared_trees, with_steps};
use crate::review::steps::Steps;
use crate::support::{PROGRAM, World, text};

const CHECK: &str = "cat deps/deep/id ~/id | xargs";

/// Set-up leaves a folder that is ignored, one that is not, and a file in HOME.
fn project() -> World {
    let command = format!(
        "mkdir -p deps/deep plain && echo {FRESH} > deps/deep/id && echo {FRESH} > ~/id \
         && echo made > plain/it && echo made > stamp"
    );
    let files = [(".gitignore", "deps\n"), ("list.txt", "one\n")];
    with_steps(&files, CHECK, json!([{"command": command, "files": ["list.txt"]}]))
}

#[test]
fn units_ci_landing_and_the_terminal_share_one_set_up() {
    let world = project();
    world.login("ann", "vrw");
    let made = text(&world.ok(&["check"])["tail"]);
    assert_eq!(made.split(' ').count(), 2, "{made}");
    let record = world.ticket("One");
    let report = world.turn(&record, &format!("{CHECK}; echo x > a"), &[]);
    assert_eq!(
        (text(&report["summary"]), text(&report["check"]["tail"])),
        (made.clone(), made.clone())
    );
    assert_eq!(report["files"], json!(["a"]), "what set-up made is no part of the change");
    let other = world.ok(&["turn", &world.ticket("Two"), "other", "command", "--program", CHECK]);
    assert_eq!(other["summary"], made);

    let (board, checkin) = (world.ticket("CI"), text(&report["checkin"]));
    world.ok(&["ci", &board, "ci"]);
    world.ok(&["request", &board, "--ref", &checkin, "--wait"]);
    assert_eq!(world.reports(&board).pop().unwrap()["check"]["tail"], made);
    world.pass(&checkin);
    world.ok(&["land", &checkin]);
    assert_eq!(world.messages(&record, "landing").pop().unwrap()["check"]["tail"], made);
    assert_eq!(shared_trees(&world).len(), 1);
}

#[test]
fn a_reviewer_starts_from_the_same_set_up() {
    let world = project();
    let made = text(&world.ok(&["check"])["tail"]);
    world.up();
    let (board, line) = (world.ticket("Reviews"), format!("echo pass: $({CHECK})"));
    world.ok(&["launch", "review", "--record", &board, "--program", &line]);
    world.work("Work", "echo x > a", &[]);
    assert_eq!(world.await_reports(&board, 1)[0]["summary"], format!("pass: {made}"));
}

#[test]
fn nothing_that_an_agent_wrote_reaches_the_check_or_another_unit() {
    let world = project();
    let made = text(&world.ok(&["check"])["tail"]);
    let line = "echo mine | tee deps/deep/id ~/id; ocx2 check | head -n 1; echo x > a";
    let report = world.turn(&world.ticket("Tamper"), line, &[]);
    assert!(text(&report["text"]).starts_with(&format!("mine\n{made}")), "{report}");
    assert_eq!(report["check"]["tail"], made);
    assert_eq!(world.turn(&world.ticket("Other"), CHECK, &[])["summary"], made);
}

#[test]
fn the_bytes_are_shared_and_not_copied() {
    let (world, line) = (project(), "test -s deps/deep/id && echo x > a");
    let record = world.ticket("One");
    assert_eq!(world.turn(&record, line, &[])["outcome"], "committed");
    for copied in ["tree/deps", "check/deps", "home/id", "check-home/id"] {
        assert!(!world.place(&record, "bot").join(copied).exists(), "{copied}");
    }
}

/// An overlay cannot lie on another one, which is what a container's own files are.
#[test]
fn where_no_overlay_can_be_mounted_the_files_are_copied() {
    let world = project();
    let script = r#"set -e
        mkdir upper work merged
        mount -t overlay overlay -o lowerdir=node,upperdir=upper,workdir=work,userxattr merged
        export OCX2_HOME=$PWD/merged
        for line in "$2" "$3"; do "$0" -R hub.fossil --json turn "$1" bot command --program "$line"; done
        cat merged/hubs/*/units/*/check/deps/deep/id >&2"#;
    let lines = ["rm -r deps; echo mine > ~/id; echo x > a", "cat deps/deep/id; echo y > a"];
    let ran = world.with_own_mounts(script, &[PROGRAM, &world.ticket("One"), lines[0], lines[1]]);
    let ran = ran.exits(0);
    let reports = serde_json::Deserializer::from_str(&ran.out).into_iter::<serde_json::Value>();
    let reports = Vec::from_iter(reports.map(Result::unwrap));
    let id = ran.err.trim();
    assert_eq!((&reports[0]["files"], &reports[1]["summary"]), (&json!(["a"]), &json!(id)));
    let tail = text(&reports[0]["check"]["tail"]);
    assert!(tail.starts_with(id) && !tail.contains("mine"), "{tail}");
}

#[test]
fn what_set_up_made_can_be_removed_and_comes_back() {
    let world = project();
    let (record, check) = (world.ticket("Clean"), "test -s deps/deep/id && rm -r deps plain");
    let line = "rm -r deps && test ! -e deps && ocx2 check && ocx2 check && test -s deps/deep/id \
        && rm -r deps && echo x > a";
    assert_eq!(world.turn(&record, line, &["--check", check])["outcome"], "committed");
    assert_eq!(world.turn(&record, "ls deps", &["--check", check])["summary"], "deep");
}

#[test]
fn a_file_that_set_up_made_joins_the_change_only_once_the_agent_changes_it() {
    let world = project();
    let record = world.ticket("Stamp");
    assert_eq!(world.turn(&record, "touch stamp plain/it", &[])["outcome"], "answered");
    assert_eq!(world.turn(&record, "echo mine > stamp", &[])["files"], json!(["stamp"]));
}

#[test]
fn an_edited_manifest_is_prepared_for_that_unit_alone_and_old_trees_go() {
    let world = project();
    world.login("ann", "vrw");
    let mut made = text(&world.ok(&["check"])["tail"]);
    for round in 0..4 {
        let record = world.ticket("Edit");
        let report = world.turn(&record, &format!("echo {round} > list.txt"), &[]);
        let own = text(&report["check"]["tail"]);
        assert_ne!(own, made);
        assert_eq!(world.ok(&["check"])["tail"], made);
        assert_eq!(world.turn(&record, CHECK, &[])["summary"], own);
        world.pass(&text(&report["checkin"]));
        world.ok(&["land", &text(&report["checkin"])]);
        made = text(&world.ok(&["check"])["tail"]);
        assert_ne!(own, made, "the main branch never starts from a unit's tree");
    }
    assert_eq!(shared_trees(&world).len(), 3);
}

#[test]
fn a_damaged_prepared_tree_is_made_again() {
    let world = project();
    world.ok(&["check"]);
    std::fs::remove_dir_all(shared_trees(&world)[0].join("tree/deps")).unwrap();
    assert_eq!(text(&world.ok(&["check"])["tail"]).split(' ').count(), 2);
}

#[test]
fn a_cache_of_release_0_1_0_moves_into_the_tree() {
    let (world, caches) = (World::new(), ["--set", r#"workspace.caches=["out","~/.kept"]"#]);
    let record = world.ticket("Old");
    world.turn(&record, "true", &caches);
    for cache in ["out", "~/.kept"] {
        let name = &ocx2_fossil::hash(cache.as_bytes())[..16];
        let folder = world.place(&record, "bot").join("caches").join(name);
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join("it"), "old ").unwrap();
    }
    let report = world.turn(&record, "cat out/it ~/.kept/it", &caches);
    assert_eq!((&report["summary"], &report["outcome"]), (&json!("old old"), &json!("answered")));
}
