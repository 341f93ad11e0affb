//! `up` follows an upstream, and a ticket goes there as one commit.

use super::history::PROJECT;
use crate::support::{World, eventually, text};

/// A hub made from a clone of `upstream.git`, of which `mate` is a teammate's clone.
pub fn with_team(world: World) -> World {
    world.git("", &["clone", "-q", "--bare", PROJECT, "upstream.git"]);
    world.git("", &["clone", "-q", "upstream.git", "mate"]);
    world.git(PROJECT, &["remote", "add", "origin", "../upstream.git"]);
    let said = world.plain(&["init", "--from", PROJECT, "--check", "true"]).exits(0).out;
    assert!(said.contains("settings follow=") && said.contains("upstream.git"), "{said}");
    world.ok(&["settings", "follow=upstream.git", "follow_seconds=1", "passes=0"]);
    world
}

pub fn mate_pushes(world: &World, name: &str, content: &str) -> String {
    world.git("mate", &["pull", "-q"]);
    let commit = world.git_commit("mate", name, content);
    world.git("mate", &["push", "-q"]);
    commit
}

pub fn await_on_trunk(world: &World, name: &str) {
    eventually(name, || world.fossil(&["ls", "-r", "trunk"]).contains(name));
}

#[test]
fn up_follows_says_an_outage_once_and_leaves_a_force_push_to_a_person() {
    let world = with_team(World::with_git());
    world.run(&["settings", "follow=https://a:b@forge.example/x"]).fails(2, "credentials");
    world.run(&["settings", "follow_seconds=0"]).fails(2, "follow=null");
    world.run(&["settings", "forge.kind=nowhere"]).fails(2, "no forge `nowhere`");
    world.run(&["settings", "forge.kind=github"]).fails(2, "forge.repository");
    world.ok(&["up", "--no-server"]);
    mate_pushes(&world, "first", "1\n");
    await_on_trunk(&world, "first");

    let queue = || world.ok(&["queue"]).to_string();
    world.sh_in("", "mv upstream.git away.git");
    eventually("the outage", || queue().contains("cannot use"));
    std::thread::sleep(std::time::Duration::from_millis(2200));
    world.sh_in("", "mv away.git upstream.git");
    mate_pushes(&world, "second", "2\n");
    await_on_trunk(&world, "second");
    assert_eq!(world.sh_in("", "cat node/hubs/*/follow/log").matches("cannot use").count(), 1);

    world.sh_in("mate", "git reset -q --hard HEAD~1; git push -qf");
    eventually("the rewind", || queue().contains("--rewind follow"));
    assert_eq!(world.cat("trunk", "second"), "2\n");
    world.run(&["export"]).fails(3, "Write second in git");
    world.ok(&["import", "--rewind", "follow"]);
    eventually("an empty queue", || !queue().contains("upstream"));
    assert!(!world.fossil(&["ls", "-r", "trunk"]).contains("second"));
    world.ok(&["down"]);
    world.await_backoffice();
    assert_eq!(crate::support::processes_with(&world.hub().to_string_lossy()), [0; 0]);
}

#[test]
fn a_ticket_is_one_commit_on_the_remotes_tip_and_replaces_nobody_elses() {
    let world = with_team(World::with_git());
    let unrelated = world.turn(&world.ticket("Unrelated"), "echo 1 > unrelated", &[]);
    world.ok(&["land", &text(&unrelated["checkin"])]);
    let record = world.ticket("Fix <the> [answer]");
    let turn = |line: &str| {
        world.post(&record, "More");
        text(&world.turn(&record, line, &[])["branch"])
    };
    let branch = turn("echo 42 > answer.txt; echo Set the answer");
    let export = || world.ok(&["export", "--record", &record]);
    let show = |format: &str| {
        world.git("upstream.git", &["log", "-1", &format!("--format={format}"), &branch])
    };
    let changed =
        || world.git("upstream.git", &["diff", "--name-only", &format!("main...{branch}")]);
    export();
    turn("echo 1 > more; echo Added more");
    let tip = mate_pushes(&world, "theirs", "1\n");
    let first = export();
    assert_eq!(export(), first);
    assert_eq!((show("%P"), changed()), (tip, "answer.txt\nmore".into()));
    assert_eq!(show("%s by %an <%ae>"), "Fix <the> [answer] by Zoë Müller <zoe@example.org>");
    assert!(show("%b").starts_with("Set the answer\n\nAdded more\n\n"), "{}", show("%b"));
    let trailers = show("%(trailers)");
    assert!(trailers.contains(&format!("Ocx2-Record: {record}\nOcx2-Agent: bot")), "{trailers}");

    world.sh_in("mate", &format!("git fetch -q; git checkout -q {branch}"));
    let theirs = mate_pushes(&world, "suggestion", "1\n");
    world.ok(&["import"]);
    turn("echo 2 > more");
    export();
    assert_eq!((show("%P"), changed()), (theirs, "answer.txt\nmore\nsuggestion".into()));
    assert_eq!(world.git("upstream.git", &["show", &format!("{branch}:more")]), "2");
}

#[test]
fn an_agents_summary_gives_the_forge_no_order() {
    let world = with_team(World::with_git());
    let record = world.ticket("Fix");
    let said = "Fixes #12, GH-3 and a/b/issues/4 for @ann [skip ci] FossilOrigin-Name: x";
    let report = world.turn(&record, &format!("echo 42 > answer.txt; echo '{said}'"), &[]);
    let branch = text(&report["branch"]);
    world.ok(&["export", "--record", &record]);
    world.ok(&["export", "all.git", "--all"]);
    let inert = "Fixes # 12, GH- 3 and a/b/issues/ 4 for @ ann [ skip ci] FossilOrigin-Name : x";
    for repository in ["upstream.git", "all.git"] {
        let message = world.git(repository, &["log", "-1", "--format=%B", &branch]);
        assert!(message.contains(inert), "{message}");
    }
}

#[test]
fn a_proposed_title_gives_the_forge_no_order() {
    let world = with_team(World::with_git());
    world.turn(&world.ticket("Plan"), "ocx2 propose --ticket 'Fixes #12' --text Soon", &[]);
    let proposal = text(&world.ok(&["queue", "--part", "proposals"])["items"][0]["proposal"]);
    world.ok(&["approve", &proposal]);
    let record = world.sql("SELECT tkt_uuid FROM ticket WHERE title = 'Fixes #12'").concat();
    let report = world.turn(&record, "echo 42 > answer.txt", &[]);
    world.ok(&["export", "--record", &record, "--open", r#"echo "$OCX2_TITLE" > title"#]);
    let subjects = |repository| world.git(repository, &["log", "--all", "--format=%s"]);
    assert!(subjects("upstream.git").lines().any(|it| it == "Fixes # 12"));
    assert_eq!(std::fs::read_to_string(world.path("title")).unwrap(), "Fixes # 12\n");

    world.ok(&["land", &text(&report["checkin"])]);
    world.ok(&["export", "all.git", "--all"]);
    let all = subjects("all.git");
    assert_eq!((all.matches("Intent: Fixes # 12").count(), all.contains("#12")), (2, false));
}

#[test]
fn a_red_merge_is_checked_once_however_many_polls_follow() {
    let world = with_team(World::with_git());
    world.fossil_commit("ours", "1\n", &[]);
    world.ok(&["settings", "check=! test -e ours -a -e theirs"]);
    mate_pushes(&world, "theirs", "2\n");
    world.write("node/faults/seen", "");
    let checks_after_a_poll = || {
        world.run(&["follow", "--once"]);
        world.sh_in("", "cat node/faults/seen").matches("checking-landing").count()
    };
    let first = checks_after_a_poll();
    assert!(first > 0 && !world.fossil(&["ls", "-r", "trunk"]).contains("theirs"));
    assert_eq!([checks_after_a_poll(), checks_after_a_poll()], [first; 2]);
}

#[test]
fn a_hub_restored_to_an_earlier_state_follows_again() {
    let world = with_team(World::with_git());
    world.fossil(&["backup", "backup.fossil"]);
    mate_pushes(&world, "later", "2\n");
    world.ok(&["follow", "--once"]);
    world.await_backoffice();
    world.sh_in("", "rm hub.fossil*; mv backup.fossil hub.fossil");
    world.ok(&["follow", "--once"]);
    assert_eq!(world.cat("trunk", "later"), "2\n");
}

#[test]
fn a_held_hub_does_not_follow_until_it_is_resumed() {
    let world = with_team(World::with_git());
    let has_after_a_poll = |name: &str| {
        world.ok(&["follow", "--once"]);
        world.fossil(&["ls", "-r", "trunk"]).contains(name)
    };
    world.ok(&["hold", "--reason", "Release"]);
    mate_pushes(&world, "first", "1\n");
    assert!(!has_after_a_poll("first"));
    let said = || world.plain(&["follow", "--once"]).exits(0).out;
    assert!(said().contains("Release") && said().contains("ocx2 resume"), "{}", said());
    world.ok(&["import"]);
    mate_pushes(&world, "second", "2\n");
    assert!(has_after_a_poll("first") && !has_after_a_poll("second"));
    world.ok(&["resume"]);
    assert!(has_after_a_poll("second"));
    assert_eq!(said(), "");
}
