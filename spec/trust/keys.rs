//! Vouching, rotation and revocation.

use std::fs;

use serde_json::Value;

use super::receipts::{Copy, root_of};
use crate::support::{Ran, World, run, text};

/// A command on a second node of the same host.
fn elsewhere(world: &World, arguments: &[&str]) -> Ran {
    run(world.command(arguments).env("OCX2_HOME", world.path("second")), b"")
}

/// The run and the report of a turn there, on a new ticket.
fn turn_elsewhere(world: &World) -> [String; 2] {
    let words = ["turn", &world.ticket("Elsewhere"), "far", "--program", "echo hi"];
    let report: Value = elsewhere(world, &words).exits(0).json();
    ["run", "entry"].map(|field| text(&report[field]))
}

#[test]
fn a_key_counts_from_when_it_is_vouched_for_until_it_is_revoked() {
    let world = World::new();
    let (root, [run, report]) = (root_of(&world), turn_elsewhere(&world));
    let key = text(&elsewhere(&world, &["key"]).exits(0).json()["key"]);
    Copy::of(&world).has_bad(&root, &[&run, &report], &format!("ocx2 key vouch {key}"));
    elsewhere(&world, &["key", "vouch", &key]).fails(4, "root key is not at");
    world.login("dev", "v");
    world.run(&["key", "vouch", &key, "--user", "dev"]).fails(3, "administer");

    world.ok(&["key", "vouch", &key, "--node", "second"]);
    Copy::of(&world).has_bad(&root, &[], "");

    world.ok(&["key", "revoke", "second"]);
    let [run, report] = turn_elsewhere(&world);
    Copy::of(&world).has_bad(&root, &[&run, &report], "revoked");
    world.run(&["key", "vouch", &key]).fails(3, "final");
    world.run(&["key", "revoke", "third"]).fails(2, "key list");

    // A new root keeps the revocation, and all that the revocation kept.
    let heir = text(&world.ok(&["key", "rotate", "--root"])["root"]);
    assert_ne!(heir, root);
    for pinned in [root, heir] {
        Copy::of(&world).has_bad(&pinned, &[&run, &report], "revoked");
    }
}

#[test]
fn a_revocation_can_reach_back_to_when_the_key_was_stolen() {
    let world = World::new();
    let (root, [run, report]) = (root_of(&world), turn_elsewhere(&world));
    let key = text(&elsewhere(&world, &["key"]).exits(0).json()["key"]);
    world.ok(&["key", "vouch", &key]);
    world.run(&["key", "revoke", &key, "--since", "yesterday"]).fails(2, "--since");
    world.ok(&["key", "revoke", &key, "--since", "2020-01-31T12:00Z"]);
    Copy::of(&world).has_bad(&root, &[&run, &report], "revoked");
}

#[test]
fn a_chain_goes_on_across_rotations_and_a_revocation_of_the_nodes_own_key() {
    let world = World::new();
    let (root, record) = (root_of(&world), world.ticket("Rotations"));
    let key_of_a_turn = || text(&world.turn(&record, "echo hi", &[])["receipt"]["key"]);
    let first = key_of_a_turn();
    world.ok(&["key", "rotate"]);
    let second = key_of_a_turn();
    world.ok(&["key", "rotate", "--root"]);
    assert!(world.ok(&["key", "revoke", &second])["next"].is_null());
    let third = key_of_a_turn();
    assert!(first != second && second != third);
    let copy = Copy::of(&world);
    copy.has_bad(&root, &[], "");
    copy.verify(&[]).exits(0);
}

#[test]
fn a_lost_root_is_never_silently_made_anew() {
    let world = World::new();
    let (root, record) = (root_of(&world), world.ticket("Lost"));
    world.turn(&record, "echo hi", &[]);
    let file = world.place(&record, "bot").ancestors().nth(2).unwrap().join("root.key");
    fs::remove_file(&file).unwrap();
    assert_eq!(root_of(&world), root);
    world.run(&["key", "rotate", "--root"]).fails(4, "--lost");
    assert!(!file.exists());

    let fresh = text(&world.ok(&["key", "rotate", "--root", "--lost"])["root"]);
    let copy = Copy::of(&world);
    assert!(copy.verify(&[]).exits(1).out.contains("also claims to be the root"));
    copy.has_bad(&fresh, &[], "");
    world.ok(&["verify"]);
}

#[test]
fn a_repository_that_init_never_saw_gets_its_root_with_its_first_run() {
    let world = World::empty();
    world.fossil_in("", &["init", "hub.fossil", "--admin-user", "boss"]).exits(0);
    world.turn(&world.ticket("Stock"), "echo hi", &[]);
    let seen = Copy::of(&world).verify(&[]).exits(0).json();
    assert_eq!(seen["entries"][1]["standing"], "signed");
}

#[test]
fn a_damaged_root_is_named_and_can_be_given_up() {
    let world = World::new();
    let (root, key) = (root_of(&world), text(&world.ok(&["key"])["key"]));
    fs::write(world.place("", "").ancestors().nth(2).unwrap().join("root.key"), "{").unwrap();
    world.run(&["key", "rotate", "--root"]).fails(4, "--lost");
    assert!(world.run(&["doctor"]).out.contains("root.key: the signing key is damaged"));
    let ring = world.ok(&["key", "rotate", "--root", "--lost"]);
    assert!(ring["root"] != root && ring["keys"][0]["key"] == key && ring["next"].is_null());
}

#[test]
fn a_revocation_outlasts_a_second_loss_of_the_root() {
    let world = World::new();
    let key = text(&elsewhere(&world, &["key"]).exits(0).json()["key"]);
    world.ok(&["key", "vouch", &key]);
    let lose_root = || {
        fs::remove_file(world.place("", "").ancestors().nth(2).unwrap().join("root.key")).unwrap();
        world.ok(&["key", "rotate", "--root", "--lost"])["keys"].take()
    };
    lose_root();
    let revoked = world.ok(&["key", "revoke", &key])["keys"].take();
    assert_eq!(lose_root(), revoked);
}
