//! Which of git's refs each of the hub's branches and tags is.

use serde_json::json;

use super::history::{PROJECT, refs_of};
use crate::support::World;

#[test]
fn a_renamed_main_branch_leaves_no_stray_branch() {
    let world = World::with_git().imported();
    world.git(PROJECT, &["branch", "-m", "next"]);
    world.git_commit(PROJECT, "second", "2\n");
    let said = world.plain(&["import"]).exits(0).err;
    world.ok(&["import", "--branch", "next"]);
    assert_eq!(world.export_afresh("out.git"), refs_of(&world, PROJECT));
    assert_eq!(world.cat("trunk", "second"), "2\n");
    assert!(said.contains("no branch `main`") && said.contains("--branch"), "{said}");
}

#[test]
fn a_branch_with_the_hubs_own_work_does_not_become_the_main_one() {
    let world = World::with_git().imported();
    world.fossil_commit("own", "1\n", &["--branch", "next"]);
    world.git(PROJECT, &["branch", "-m", "next"]);
    world.run(&["import", "--branch", "next"]).fails(3, "has work that git's lacks");
    let refs = world.export_afresh("out.git");
    assert_eq!(Vec::from_iter(refs.keys()), ["refs/heads/main", "refs/heads/next"]);
}

#[test]
fn of_two_with_one_name_in_git_the_exact_one_is_exported_and_the_other_named() {
    let world = World::with_git().imported();
    let tag = |words: &[&str]| world.fossil(&[&["tag", "add", "--user", "boss"], words].concat());
    world.fossil_commit("which", "exact\n", &["--branch", "a_b"]);
    world.fossil_commit("which", "spaced\n", &["--branch", "a b"]);
    tag(&["v_1", "a_b"]);
    tag(&["v 1", "a b"]);
    let why = |other| {
        format!("git cannot hold both it and `{other}`, so rename or close one of them on the hub")
    };
    assert_eq!(
        world.run(&["export"]).exits(1).json()["rejected"],
        json!([{"ref": "a b", "why": why("a_b")}, {"ref": "refs/tags/v 1", "why": why("refs/tags/v_1")}])
    );
    assert_eq!(world.git(PROJECT, &["show", "a_b:which", "v_1:which"]), "exact\nexact");

    tag(&["--raw", "closed", "a_b"]);
    assert_eq!(world.ok(&["import"])["branches"], json!([]));
    world.git(PROJECT, &["branch", "-D", "a_b"]);
    assert_eq!(world.run(&["export"]).json()["updated"], json!(["a_b"]));
    assert_eq!(world.git(PROJECT, &["show", "a_b:which"]), "spaced");
    assert_eq!(world.ok(&["import"])["branches"], json!([]));
}
