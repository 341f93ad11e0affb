use std::process::Stdio;

use serde_json::json;

use super::history::{PROJECT, refs_of};
use crate::support::{World, run, text};

#[test]
fn an_empty_shallow_damaged_or_absent_repository_is_named_and_leaves_no_hub() {
    let world = World::with_git();
    world.git_commit(PROJECT, "second", "2\n");
    world.git("", &["init", "-q", "--bare", "empty.git"]);
    world.git("", &["clone", "-q", "--depth=1", "--no-local", PROJECT, "shallow"]);
    world.sh_in(
        "",
        "git init -q --object-format=sha256 new; cd new; git commit -q --allow-empty -m A",
    );
    let blob = world.git(PROJECT, &["rev-parse", "HEAD:second"]);
    let object = format!(".git/objects/{}/{}", &blob[..2], &blob[2..]);
    for (copy, harm) in [("lacking", "rm -f"), ("garbled", "truncate -s 5")] {
        world.sh_in(
            "",
            &format!("cp -r '{PROJECT}' {copy}; cd {copy}; chmod u+w {object}; {harm} {object}"),
        );
    }
    let closed = crate::support::free_address();
    for (from, code, cause) in [
        ("empty.git", 2, "is empty"),
        ("shallow", 2, "git fetch --unshallow"),
        ("new", 2, "SHA-256"),
        ("lacking", 2, "git fsck"),
        ("garbled", 2, "git fsck"),
        ("absent", 2, "neither a folder nor"),
        (&format!("http://{closed}/a.git"), 4, "git ls-remote"),
    ] {
        world.run(&["init", "--from", from]).fails(code, cause);
        assert!(!world.hub().exists(), "{from}");
    }
    world.run(&["init", "--from", PROJECT, "--branch", "absent"]).fails(2, "no branch `absent`");
    world.git("shallow", &["fetch", "-q", "--unshallow"]);
    assert_eq!(world.ok(&["init", "--from", "shallow"])["imported"]["commits"], 2);
}

#[test]
fn an_import_that_is_killed_is_finished_by_the_same_command() {
    let world = World::with_git();
    world.lengthen(420);
    let init = ["init", "--from", PROJECT];
    world.arm("sent-boss", "kill -9 $PPID");
    assert!(!world.command(&init).stdout(Stdio::null()).status().unwrap().success());
    assert!((2..422).contains(&world.checkins().len()), "it was not interrupted midway");

    let made = world.ok(&init);
    assert_eq!((world.checkins().len(), world.leaves_on("trunk")), (422, 1));
    let project = world.sql("SELECT value FROM config WHERE name = 'project-code'").concat();
    let secret = ocx2_fossil::sync_secret(&project, "boss", &text(&made["password"]));
    assert_eq!(world.sql("SELECT pw FROM user WHERE login = 'boss'"), [secret]);
    assert_eq!(world.export_afresh("out.git"), refs_of(&world, PROJECT));
    world.fossil_in("", &["open", "hub.fossil", "--workdir", "opened"]).exits(0);
    world.sh_in("", &format!("diff -r -x .git -x .fslckout opened '{PROJECT}'"));
}

#[test]
fn another_project_a_known_secret_and_a_wrong_target_are_refused() {
    let world = World::with_git().imported();
    world.git("", &["init", "-q", "other"]);
    world.git_commit("other", "a", "1\n");
    world.run(&["import", "other"]).fails(3, "shares no commit");
    world.run(&["import", "home"]).fails(2, "not a git repository");
    world.run(&["export", "home"]).fails(2, "neither a git repository nor empty");
    world.run(&["export", "--branch", "absent"]).fails(2, "no branch `absent`");
    world.login("guest", "r");
    world.run(&["--user", "guest", "import"]).fails(3, "may not check in");

    run(&mut world.command(&["secret", "set", "KEY"]), b"a-long-secret-value").exits(0);
    world.git_commit(PROJECT, "settings.env", "KEY=a-long-secret-value\n");
    world.run(&["import"]).fails(3, "settings.env holds the secret `KEY`");
    assert_eq!(world.checkins().len(), 2);
    world.write("plain/.env", "a-long-secret-value");
    world.run(&["-R", "plain.fossil", "init", "--from", "plain"]).fails(3, ".env holds the secret");
}

#[test]
fn export_leaves_a_working_tree_with_changes_alone() {
    let world = World::with_git().imported();
    world.fossil_commit("answer.txt", "42\n", &[]);
    let edited = world.write(&format!("{PROJECT}/answer.txt"), "mine\n");
    assert!(world.plain(&["export"]).exits(1).out.contains("unstaged changes"));
    assert_eq!(std::fs::read(edited).unwrap(), b"mine\n");
}

#[test]
fn export_names_each_ref_that_another_leaves_no_room_for() {
    let world = World::with_git();
    world.git(PROJECT, &["branch", "bot"]);
    let world = world.imported();
    let branch = text(&world.turn(&world.ticket("Fix"), "echo 42 > answer.txt", &[])["branch"]);
    let in_git = "git cannot hold both it and `bot`, so rename that one in git";
    let on_hub = format!(
        "git cannot hold both it and `{branch}`, so rename or close one of them on the hub"
    );
    assert_eq!(
        world.run(&["export", "--all"]).exits(1).json()["rejected"],
        json!([{"ref": branch, "why": in_git}, {"ref": "bot", "why": on_hub}])
    );
    world.ok(&["settings", "passes=0"]);
    world.run(&["export", "--branch", &branch]).fails(3, in_git);

    world.git(PROJECT, &["branch", "-m", "bot", "mine"]);
    world.fossil(&["tag", "add", "--raw", "closed", "bot", "--user", "boss"]);
    assert_eq!(world.ok(&["export", "--all"])["updated"], json!([branch]));
}

#[test]
fn commits_that_only_a_detached_head_has_are_named() {
    let world = World::with_git();
    world.git(PROJECT, &["checkout", "-q", "--detach"]);
    assert_eq!(world.ok(&["-R", "on.fossil", "init", "--from", PROJECT])["left_out"], json!([]));
    world.git_commit(PROJECT, "loose", "1\n");
    let left_out = json!([{"path": "the detached HEAD", "why": "no branch or tag has its commit"}]);
    assert_eq!(world.ok(&["init", "--from", PROJECT])["left_out"], left_out);

    world.git(PROJECT, &["branch", "-D", "main"]);
    world.run(&["import"]).fails(2, "has commits, but no branch");
    world.git(PROJECT, &["switch", "-qc", "main"]);
    assert_eq!(world.ok(&["import"])["commits"], 1);
}

#[test]
fn an_import_that_is_refused_settles_nothing() {
    let world = World::with_git();
    world.ok(&["init"]);
    run(&mut world.command(&["secret", "set", "KEY"]), b"a-long-secret-value").exits(0);
    world.git_commit(PROJECT, "settings.env", "KEY=a-long-secret-value\n");
    let settled = || world.sql("SELECT value ->> 'branch' FROM config WHERE name = 'ocx2-git'");
    world.run(&["import", PROJECT]).fails(3, "holds the secret");
    assert_eq!(settled(), [""; 0]);

    world.sh_in(PROJECT, "git branch -m leaky; git branch master HEAD^; git clone -q --bare --single-branch -b master . ../clean.git");
    world.ok(&["import", "clean.git"]);
    world.run(&["import", PROJECT, "--branch", "leaky"]).fails(3, "holds the secret");
    assert_eq!(settled(), ["master"]);
}
