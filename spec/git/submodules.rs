//! Submodules come in at their pinned commits, and go out with their pins.

use serde_json::json;

use super::history::{PROJECT, refs_of};
use super::host::Host;
use crate::support::{World, text};

/// `vendor/lib` is pinned at version 1 of 2, and has the submodule `inner`.
const NESTED: &str = r#"
git config --global protocol.file.allow always
git init -q inner; (cd inner; echo deep > deep.txt; git add -A; git commit -qm Deep)
git init -q lib; cd lib
echo 1 > version; printf '#!/bin/sh\necho ran\n' > run; chmod +x run; ln -s version link
git submodule -q add ../inner inner; git add -A; git commit -qm One
cd '../my project'; git submodule -q add ../lib vendor/lib; git commit -qm Vendor
cd ../lib; echo 2 > version; git commit -qam Two
"#;

fn with_submodules() -> World {
    let world = World::with_git();
    world.sh_in("", NESTED);
    world
}

fn move_pin(world: &World) -> String {
    world.sh_in(PROJECT, "git -C vendor/lib pull -q origin main; git commit -qam 'Move the pin'");
    world.git(PROJECT, &["rev-parse", "HEAD:vendor/lib"])
}

fn lists_on_the_hub(world: &World) -> usize {
    world.sql("SELECT tagname FROM tag WHERE tagname GLOB 'git-submodule-*'").len()
}

#[test]
fn a_submodule_is_fetched_by_its_relative_url_with_the_projects_secret() {
    let world = with_submodules();
    let url = Host::of_git(&world, Some("zoe:hunter22")).start();
    world.git("", &["clone", "-q", "--bare", PROJECT, "served.git"]);
    world.ok(&["init"]);
    crate::support::run(&mut world.command(&["secret", "set", "GIT"]), b"zoe:hunter22").exits(0);
    std::fs::rename(world.path("lib"), world.path("away")).unwrap();
    let import = || world.ok(&["import", &format!("{url}/served.git"), "--secret", "GIT"]);
    let why = text(&import()["left_out"][0]["why"]);
    assert!(why.contains("could not be fetched") && why.contains("git submodule update"), "{why}");
    assert_eq!(lists_on_the_hub(&world), 0);

    std::fs::rename(world.path("away"), world.path("lib")).unwrap();
    assert_eq!(import()["left_out"], json!([]));
    assert_eq!(lists_on_the_hub(&world), 1);
    world.assert_sound();
    assert_eq!(world.export_afresh("out.git"), refs_of(&world, PROJECT));
}

#[test]
fn a_project_on_a_server_cannot_name_a_repository_on_this_host() {
    let world = with_submodules();
    let local = world.path("lib").display().to_string();
    world.git(PROJECT, &["config", "-f", ".gitmodules", "submodule.vendor/lib.url", &local]);
    world.git(PROJECT, &["commit", "-qam", "Name a path"]);
    world.git("", &["clone", "-q", "--bare", PROJECT, "served.git"]);
    let url = format!("{}/served.git", Host::of_git(&world, None).start());
    let said = world.plain(&["init", "--from", &url]).exits(0).out;
    assert!(said.contains("no URL that may be used"), "{said}");
    assert_eq!(lists_on_the_hub(&world), 0);
}

#[test]
fn a_branch_that_merges_a_moved_pin_goes_out_with_that_pin() {
    let world = with_submodules().imported();
    world.fossil_commit("notes", "mine\n", &["--branch", "side"]);
    let pin = move_pin(&world);
    assert_eq!(world.ok(&["import"])["left_out"], json!([]));
    let merge = "fossil update side; fossil merge trunk; fossil commit --allow-empty -m Merge";
    world.await_backoffice();
    world.sh_in("checkout", merge);
    world.export_afresh("out.git");
    assert_eq!(world.git("out.git", &["rev-parse", "side:vendor/lib"]), pin);
}

#[test]
fn the_agent_set_up_the_check_ci_and_landing_see_the_pinned_files_and_cannot_change_them() {
    let world = with_submodules();
    // The user's own checkout is enough, when the URL leads nowhere.
    world.sh_in(PROJECT, "git submodule -q update --init --recursive");
    std::fs::rename(world.path("inner"), world.path("away")).unwrap();
    let check = "git submodule -q update --init && cd vendor/lib && ./run && test -f inner/deep.txt \
        && cmp link ../../answer.txt && cmp version ~/prepared && ! touch version";
    let said = world.plain(&["init", "--from", PROJECT, "--check", check]).exits(0);
    assert!(!said.out.contains("Left out") && !said.err.contains("will lack"), "{said:?}");
    world.ok(&[
        "settings",
        r#"run.workspace.steps=[{"command": "cp vendor/lib/version ~/prepared"}]"#,
    ]);
    let work = |expected: &str| {
        let line = "! rm vendor/lib/version && cp vendor/lib/version answer.txt && git status -s";
        let report = world.turn(&world.ticket("Follow"), line, &[]);
        assert_eq!(report["outcome"], "committed", "{}", report["text"]);
        assert_eq!(report["files"], json!(["answer.txt"]));
        assert!(text(&report["text"]).starts_with(" M answer.txt\n\n"), "{}", report["text"]);
        let checkin = text(&report["checkin"]);
        assert_eq!(world.cat(&checkin, "answer.txt"), expected);
        world.ok(&["audit", &checkin, "pass", "Right"]);
        world.ok(&["land", &checkin]);
    };
    work("1\n");

    let pin = move_pin(&world);
    world.ok(&["import"]);
    let record = world.ticket("CI");
    world.ok(&["ci", &record, "ci", "--branch", "none"]);
    let ci = || world.run(&["request", &record, "--wait"]).code;
    assert_eq!(ci(), 1, "the answer is still that of the old pin");
    work("2\n");
    assert_eq!(ci(), 0);
    world.export_afresh("out.git");
    assert_eq!(world.git("out.git", &["rev-parse", "main:vendor/lib"]), pin);
}
