//! What a person has taken out of git stays out.

use serde_json::json;

use super::following::with_team;
use super::history::{PROJECT, refs_of};
use crate::support::{PROGRAM, World, run, text};

/// A hub that has imported a commit of `oops`, which git's main branch has since dropped.
fn after(dropping: &str) -> World {
    let world = World::with_git().imported();
    world.git_commit(PROJECT, "oops", "secret\n");
    world.ok(&["import"]);
    world.sh_in(PROJECT, dropping);
    world
}

fn subjects(world: &World) -> String {
    world.git(PROJECT, &["log", "--format=%s", "main"])
}

#[test]
fn a_rewind_is_named_and_blocks_export_until_it_is_followed() {
    let amend = "git rm -q oops; echo 1 > fine; git add fine; git commit -q --amend -m Fine";
    for dropping in ["git reset -q --hard HEAD~1", amend] {
        let world = after(&format!("{dropping}; git reflog expire --expire=all --all"));
        let before = refs_of(&world, PROJECT);
        world.run(&["export"]).fails(3, "Write oops in git");
        let said = world.plain(&["import"]).exits(1).out;
        assert!(said.contains("rewound") && said.contains("--rewind follow"), "{said}");
        world.run(&["export"]).fails(3, "--rewind follow");
        world.ok(&["import", "--rewind", "follow"]);
        assert_eq!(world.ok(&["export"])["updated"], json!([]));
        assert_eq!(world.ok(&["import"])["branches"], json!([]));
        assert_eq!(world.export_afresh("out.git"), before);
        assert!(!world.fossil(&["ls", "-r", "trunk"]).contains("oops"));
        assert_eq!(world.leaves_on("trunk"), 1);
    }
}

#[test]
fn following_keeps_the_hubs_own_work_and_an_older_branch_brings_nothing_back() {
    let world = after("git reset -q --hard HEAD~1");
    world.ok(&["settings", "passes=0"]);
    let older = text(&world.turn(&world.ticket("Older"), "echo 1 > older", &[])["checkin"]);
    world.fossil_commit("own", "1\n", &[]);
    world.ok(&["import", "--rewind", "follow"]);
    world.ok(&["export"]);
    world.sh_in(PROJECT, "test -e own; test ! -e oops");
    // The branch's history still holds the commit, though its merge does not hold the file.
    world.ok(&["land", &older]);
    world.run(&["export"]).fails(3, "rewound");
    world.ok(&["import", "--rewind", "follow"]);
    world.ok(&["export"]);
    world.sh_in(PROJECT, "test -e own; test -e older; test ! -e oops");
    assert!(!subjects(&world).contains("oops"));
    world.assert_sound();
}

#[test]
fn work_that_was_pulled_and_then_dropped_returns_only_if_it_is_kept() {
    let world = World::with_git().imported();
    world.fossil_commit("own", "1\n", &[]);
    world.ok(&["export", "out.git"]);
    world.sh_in(PROJECT, "git pull -q --ff-only ../out.git main; git reset -q --hard HEAD~1");
    world.run(&["export"]).fails(3, "Write own in Fossil");
    world.ok(&["import", "--rewind", "keep"]);
    assert_eq!(world.ok(&["export"])["updated"], json!(["main"]));
}

#[test]
fn deleted_refs_rewound_branches_and_agents_branches_are_not_written_unasked() {
    let world = World::with_git();
    world.sh_in(PROJECT, "git tag v1; git branch gone; git checkout -qb side");
    world.git_commit(PROJECT, "side", "1\n");
    world.git(PROJECT, &["checkout", "-q", "main"]);
    let world = world.imported();
    world.turn(&world.ticket("Unlanded"), "echo 1 > draft", &[]);
    world.sh_in(PROJECT, "git tag -d v1; git branch -qD gone; git branch -f side main");
    let before = refs_of(&world, PROJECT);
    let exported = world.run(&["export"]).exits(1).json();
    assert_eq!(exported["rejected"][0]["ref"], "side");
    assert_eq!(exported["skipped"].as_array().unwrap().len(), 3, "{exported}");
    world.ok(&["import"]);
    world.ok(&["export"]);
    assert_eq!(refs_of(&world, PROJECT), before);
    assert_eq!(world.ok(&["export", "--all"])["updated"].as_array().unwrap().len(), 3);
}

#[test]
fn a_red_merge_does_not_become_trunk() {
    let world = World::with_git();
    world.ok(&["init", "--from", PROJECT, "--check", "! ls ours theirs"]);
    world.fossil_commit("ours", "1\n", &[]);
    world.git_commit(PROJECT, "theirs", "1\n");
    let conflict = world.run(&["import"]).exits(1).json()["conflicts"][0].take();
    assert!(text(&conflict["check"]).contains("theirs"), "{conflict}");
    assert!(!world.fossil(&["ls", "-r", "trunk"]).contains("theirs"));
    assert_eq!(world.cat("main-from-git", "theirs"), "1\n");
    world.sh_in(PROJECT, "git mv theirs renamed; git commit -qm Rename");
    assert_eq!(world.ok(&["import"])["merged"], json!(["trunk"]));
    world.ok(&["export"]);
    assert_eq!(
        world.git(PROJECT, &["log", "-1", "--format=%an <%ae>"]),
        "Zoë Müller <zoe@example.org>"
    );
}

/// Has each `git` of this world run a shell line first, in which `$git` is the real one.
fn with_git_after(mut world: World, line: &str) -> World {
    let git = world.sh_in("", "command -v git");
    world.write("git.sh", format!("#!/bin/sh\ngit={}\n{line}\nexec $git \"$@\"\n", git.trim()));
    world.sh_in("", "install -D git.sh bin/git");
    let path = [world.path("bin")].into_iter().chain(std::env::split_paths(&world.env["PATH"]));
    world.env.insert("PATH", std::env::join_paths(path).unwrap());
    world
}

#[test]
fn a_push_that_came_during_a_poll_and_is_then_taken_back_is_a_rewind() {
    let world = with_team(World::with_git());
    world.git_commit("mate", "late", "1\n");
    let (mate, once) = (world.path("mate"), world.write("once", ""));
    let push = format!("rm {once:?} && env -i $git -C {mate:?} push -q");
    let world = with_git_after(world, &format!("case \" $* \" in *' fetch '*) {push};; esac"));
    world.ok(&["follow", "--once"]);
    assert_eq!(world.cat("trunk", "late"), "1\n");
    world.sh_in("mate", "git reset -q --hard HEAD~1; git push -qf");
    let polled = world.plain(&["follow", "--once"]);
    assert!(format!("{polled:?}").contains("--rewind follow"), "{polled:?}");
}

#[test]
fn a_git_that_defaults_to_reftable_gets_the_whole_export() {
    let world =
        with_git_after(World::with_git(), "export GIT_DEFAULT_REF_FORMAT=reftable").imported();
    assert_eq!(world.export_afresh("out.git"), refs_of(&world, PROJECT));
}

#[test]
fn in_the_clone_no_hub_is_named_and_the_printed_line_pulls_the_work_back() {
    let world = World::with_git().imported();
    world.sh_in(PROJECT, "mkdir deep");
    let inside = |arguments: &[&str]| {
        let mut command = world.program(PROGRAM);
        run(command.current_dir(world.path(PROJECT).join("deep")).args(arguments), b"")
    };
    inside(&["settings", "passes=0"]).exits(0);
    let checkin = text(&world.turn(&world.ticket("Fix"), "echo 42 > answer.txt", &[])["checkin"]);
    let line = text(&inside(&["--json", "up", "--port", "0"]).exits(0).json()["pull"]);
    assert!(inside(&["land", &checkin]).exits(0).out.contains(&line));
    assert_eq!(world.sh_in(PROJECT, &format!("{line} -q; cat answer.txt")), "42\n");
    world.ok(&["-R", "second.fossil", "init", "--from", PROJECT]);
    inside(&["--json", "settings"]).fails(2, "second.fossil");
}
