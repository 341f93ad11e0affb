use super::history::{PROJECT, refs_of};
use crate::support::{World, text};

#[test]
fn an_agent_and_its_check_have_status_diff_and_log() {
    let world = World::with_git();
    let submodule = "160000,1234567890123456789012345678901234567890,vendor";
    world.git(PROJECT, &["update-index", "--add", "--cacheinfo", submodule]);
    let head = world.git_commit(PROJECT, "second", "2\n");
    let world = world.imported();
    let record = world.ticket("Look");
    let agent = "set -e; test -z \"$(git status --porcelain)\"; echo 42 > answer.txt; git diff | tail -n 1; git rev-parse HEAD";
    let check = "test \"$(git status --porcelain)\" = ' M answer.txt' && git log --oneline | grep -q 'Write second'";
    let report = world.turn(&record, agent, &["--check", check]);
    assert_eq!(report["outcome"], "committed", "{report}");
    assert!(text(&world.reports(&record)[0]["text"]).starts_with(&format!("+42\n{head}")));

    world.post(&record, "Again");
    world.turn(&record, "git status --porcelain; git log -1 --format=%an", &[]);
    assert_eq!(world.reports(&record)[1]["text"], "bot");
}

#[test]
fn nothing_done_in_the_view_leaves_it() {
    let world = World::with_git().imported();
    let record = world.ticket("Meddle");
    let agent = "set -e; test -z \"$(git remote)\"; echo 42 > answer.txt; git commit -qam Mine; git tag mine; \
        ! touch \"$(cat .git/objects/info/alternates)/planted\" 2>/dev/null";
    let report = world.turn(&record, agent, &["--check", "! git rev-parse -q --verify mine"]);
    assert_eq!(report["outcome"], "committed", "{report}");
    assert_eq!(report["files"], serde_json::json!(["answer.txt"]));
    world.ok(&["export", "out.git", "--all"]);
    assert!(!world.git("out.git", &["log", "--all", "--format=%s"]).contains("Mine"));
    assert_eq!(refs_of(&world, "out.git").len(), 2);
}

#[test]
fn a_project_that_never_was_in_git_has_no_view() {
    let world = World::new();
    assert_eq!(world.turn(&world.ticket("Look"), "test ! -e .git", &[])["outcome"], "answered");
}

#[test]
fn a_branch_named_like_the_agent_does_not_stop_its_commits() {
    let world = World::with_git().imported();
    let record = world.ticket("Work");
    world.turn(&record, "echo 42 > answer.txt", &[]);
    world.git(PROJECT, &["branch", "bot"]);
    world.ok(&["import"]);
    world.post(&record, "Again");
    world.turn(&record, "git branch --list bot; git commit -q --allow-empty -m A && echo ok", &[]);
    assert_eq!(world.reports(&record)[1]["text"], "ok");
}
