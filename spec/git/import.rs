use serde_json::json;

use super::history::{PROJECT, refs_of};
use super::host::Host;
use crate::support::{World, text};

fn rich_history_comes_in_whole(world: World) {
    let ran = world.plain(&["init", "--from", PROJECT]).exits(0);
    for warning in ["vendor/lib: it is a submodule", "Git LFS", "back\\slash", "not UTF-8"] {
        assert!(ran.err.contains(warning), "{warning} is not in {}", ran.err);
    }
    assert!(ran.out.contains("ticket.txt"), "{}", ran.out);
    world.assert_sound();
    assert_eq!(world.sql("SELECT title FROM ticket"), [""; 0], "a file was obeyed as an artifact");

    let branches = world.fossil(&["branch", "list"]);
    let mut branches: Vec<_> = branches.split_whitespace().collect();
    branches.sort();
    assert_eq!(branches, ["féature", "pages", "resting", "trunk"]);
    assert!(branches.iter().all(|branch| world.leaves_on(branch) == 1));
    assert_eq!(world.cat("v2", "tagged"), "t\n");
    assert_eq!(world.cat("resting", "größe/a b/名前.txt"), "日本\n");
    let first = world.fossil(&["artifact", "v1"]);
    for card in ["U Иван\\sПетров\\s<ivan@example.org>", "&lt;b>start", " x\n", " l\n"] {
        assert!(first.contains(card), "{card} is not in {first}");
    }
    let renames = "SELECT name FROM filename JOIN mlink ON pfnid = filename.fnid";
    assert!(world.sql(renames).contains(&"src/old.txt".into()));

    world.fossil(&["settings", "allow-symlinks", "on"]);
    world.fossil_in("", &["open", "hub.fossil", "trunk", "--workdir", "opened"]).exits(0);
    let unheld = "-x .git -x .fslckout -x _FOSSIL_ -x 'back*' -x 'latin*' -x vendor -x ticket.txt";
    world.sh_in("", &format!("diff -r --no-dereference {unheld} opened '{PROJECT}'"));

    assert_eq!(world.export_afresh("out.git"), refs_of(&world, PROJECT));
    let again = world.ok(&["import"]);
    assert_eq!(
        (&again["commits"], &again["branches"], &again["tags"]),
        (&json!(0), &json!([]), &json!(0))
    );
}

#[test]
fn branches_tags_authors_modes_links_and_odd_names_come_in_and_go_out_the_same() {
    rich_history_comes_in_whole(World::with_rich_git());
}

#[test]
fn the_newest_fossil_takes_the_same_history() {
    rich_history_comes_in_whole(World::with_rich_git().on_newest_fossil());
}

#[test]
fn a_url_is_read_without_keeping_its_password_and_master_stays_master() {
    let world = World::with_git();
    world.git(PROJECT, &["branch", "-m", "master"]);
    world.git(PROJECT, &["branch", "trunk"]);
    world.git_commit(PROJECT, "second", "2\n");
    world.git("", &["clone", "-q", "--bare", PROJECT, "served.git"]);
    let url = format!("{}/served.git", Host::of_git(&world, Some("zoe:hunter22")).start());
    world.run(&["init", "--from", &url.replace("://", "://zoe:wrong@")]).fails(3, "--secret");
    let made = world.ok(&["init", "--from", &url.replace("://", "://zoe:hunter22@")]);
    assert_eq!(made["imported"]["commits"], 2);
    assert!(
        !format!("{made} {:?}", world.sql("SELECT CAST(value AS TEXT) FROM config"))
            .contains("hunter22")
    );
    assert_eq!(world.cat("trunk", "second"), "2\n");
    assert_eq!(world.export_afresh("out.git"), refs_of(&world, PROJECT));
    assert_eq!(world.git("out.git", &["symbolic-ref", "HEAD"]), "refs/heads/master");
}

#[test]
fn later_imports_follow_fast_forwards_rebases_and_moved_tags_without_a_fork() {
    let world = World::with_git();
    world.sh_in(PROJECT, "git tag v1; git checkout -qb done; git checkout -qb draft");
    world.git_commit(PROJECT, "draft", "1\n");
    world.git(PROJECT, &["checkout", "-q", "done"]);
    world.git_commit(PROJECT, "done", "1\n");
    let world = world.imported();
    for (script, commits) in [
        ("git checkout -q main; git merge -q --ff-only done", 0),
        ("echo 2 > done; git commit -qam Second; git tag -fa v1 -m Moved", 1),
        ("git rebase -q main draft", 1),
        ("git tag -f v1 v1^{commit}", 0),
        ("git checkout -q main; git merge -q draft; echo 3 > done; git commit -qam Third", 1),
    ] {
        world.sh_in(PROJECT, script);
        assert_eq!(world.ok(&["import"])["commits"], commits, "{script}");
        assert!(["trunk", "draft", "done"].iter().all(|it| world.leaves_on(it) == 1), "{script}");
        assert_eq!(world.cat("trunk", "done"), world.git(PROJECT, &["show", "main:done"]) + "\n");
    }
    assert_eq!(world.cat("draft", "done"), "2\n");
    assert_eq!(world.export_afresh("out.git"), refs_of(&world, PROJECT));
    world.assert_sound();
}

#[test]
fn a_folder_comes_in_without_what_its_own_settings_ignore_and_that_is_named() {
    let world = World::empty();
    for name in
        ["kept.txt", "a.log", "target/x", "src/b.o", "src/b.c", "cache/deep/y", "back\\slash"]
    {
        world.write(&format!("project/{name}"), name);
    }
    world.write("project/.gitignore", "*.log\r\ntarget/\r\n");
    world.write("project/.fossil-settings/ignore-glob", "\u{feff}*.o\r\n\r\ncache/*\r\n");
    world.git("project", &["init", "-q"]);
    let made = world.ok(&["init", "--from", "project"]);
    let left_out: Vec<_> =
        made["left_out"].as_array().unwrap().iter().map(|it| text(&it["path"])).collect();
    assert_eq!(left_out, [".git", "a.log", "back\\slash", "cache", "src/b.o", "target"]);
    let files = world.fossil(&["ls", "-r", "trunk"]);
    assert_eq!(files, ".fossil-settings/ignore-glob\n.gitignore\nkept.txt\nsrc/b.c\n");
    assert_eq!(world.ok(&["init", "--from", "project"])["changed"], json!([]));
}
