//! Folding artifacts as they arrive gives the same index as folding them all from nothing.

use std::collections::{BTreeMap, BTreeSet};

use ocx2::hub::Hub;
use ocx2::node::Node;
use rand::prelude::*;

use super::histories::{Author, LOGINS};
use crate::support::World;

const STEPS: usize = 70;

/// The file of a hub's index.
pub fn index_of(hub: &Hub) -> rusqlite::Connection {
    let files = hub.node.folder.join("index").read_dir().unwrap().map(|it| it.unwrap().path());
    let mut files = files.filter(|path| path.extension().is_some_and(|it| it == "sqlite"));
    rusqlite::Connection::open(files.next().unwrap()).unwrap()
}

/// Every row of every table that an answer can come from.
fn contents(hub: &Hub) -> BTreeMap<String, BTreeSet<String>> {
    let index = index_of(hub);
    let tables = "SELECT name FROM sqlite_schema
        WHERE type = 'table' AND name NOT IN ('news', 'sqlite_sequence')";
    let mut tables = index.prepare(tables).unwrap();
    let tables: Vec<String> =
        tables.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    let rows = |table: String| {
        let mut all = index.prepare(&format!("SELECT * FROM {table}")).unwrap();
        let rows = all.query_map([], |row| {
            let values = (0..row.as_ref().column_count()).map(|column| row.get_unwrap(column));
            Ok(format!("{:?}", values.collect::<Vec<rusqlite::types::Value>>()))
        });
        let rows: BTreeSet<String> = rows.unwrap().map(Result::unwrap).collect();
        (table, rows)
    };
    tables.into_iter().map(rows).collect()
}

#[track_caller]
fn assert_same_from_nothing(world: &World, steady: &Hub, moment: &str) {
    let folder = world.path("another-node");
    ocx2::base::files::remove(&folder.join("index")).unwrap();
    let fresh = contents(&Hub::open(Node::at(folder).unwrap(), &world.hub()).unwrap());
    for (table, rows) in contents(steady) {
        let differing: Vec<_> = rows.symmetric_difference(&fresh[&table]).collect();
        assert!(differing.is_empty(), "`{table}` differs at {moment}: {differing:#?}");
    }
}

/// Plays one history, and gives the tables that it filled.
fn play(seed: u64) -> BTreeSet<String> {
    let world = World::new();
    for (login, letters) in LOGINS {
        ocx2_fossil::program::create_login(&world.hub(), login, letters, "open-sesame").unwrap();
    }
    let steady = Hub::open(Node::at(world.path("node")).unwrap(), &world.hub()).unwrap();
    let (mut author, mut filled) = (Author::new(seed, world.checkins()), BTreeSet::new());
    for step in 0..STEPS {
        let (sender, artifacts) = author.next(&steady);
        let bytes: Vec<_> = artifacts.iter().map(|it| it.to_bytes().unwrap()).collect();
        match steady.capabilities(&sender).unwrap().is_some_and(|letters| letters.has('i')) {
            true => steady.link.push(&steady.repo, &sender, &bytes).unwrap(),
            false => ocx2_fossil::push_unchecked(&world.hub(), &sender, &bytes).unwrap(),
        }
        let is_entry = matches!(&artifacts[..], [ocx2_fossil::Artifact::Ticket(_)]);
        match author.dice.random_range(0..30) {
            // A moderator holds the entry, and later lets every held one through.
            0..3 if is_entry => drop(world.sql("INSERT INTO private SELECT max(rid) FROM blob")),
            3..5 => drop(world.sql("DELETE FROM private")),
            5 => {
                let login = ["ann", "sam"].choose(&mut author.dice).unwrap();
                let letters = ["c", "v", "a"].choose(&mut author.dice).unwrap();
                ocx2_fossil::program::set_capabilities(&world.hub(), login, letters).unwrap();
            }
            _ => {}
        }
        steady.refresh().unwrap();
        assert_same_from_nothing(&world, &steady, &format!("step {step} of seed {seed}"));
        filled.extend(contents(&steady).into_iter().filter(|it| !it.1.is_empty()).map(|it| it.0));
    }
    world.fossil_in("", &["rebuild", "hub.fossil"]).exits(0);
    steady.refresh().unwrap();
    assert_same_from_nothing(&world, &steady, &format!("the rebuild of seed {seed}"));
    filled
}

#[test]
fn folding_as_artifacts_arrive_equals_folding_from_nothing() {
    let seeds = std::env::var("OCX2_TEST_SEEDS").map_or(3, |count| count.parse().unwrap());
    let filled: BTreeSet<_> = (0..seeds).flat_map(play).collect();
    for table in ["turn", "mark", "discounted", "offer", "proposal", "unheard", "late"] {
        assert!(filled.contains(table), "no history reached `{table}`");
    }
}

#[test]
fn a_pending_checkin_stays_pending_when_it_moves_to_another_branch() {
    let world = World::new();
    let record = world.ticket("CI");
    world.turn(&record, "true", &["--set", r#"subscriptions=[{"branch": "rel*"}]"#]);
    world.fossil_in("", &["open", "hub.fossil", "--workdir", "mine"]).exits(0);
    let commit = |more: &[&str]| {
        world
            .fossil_in("mine", &[&["commit", "--allow-empty", "-m", "Work"], more].concat())
            .exits(0);
        world.checkins().pop().unwrap()
    };
    let first = commit(&["--branch", "rel1"]);
    let second = commit(&[]);
    world.fossil_in("mine", &["amend", &first, "--branch", "other"]).exits(0);
    commit(&[]);
    assert_eq!(world.unit(&record)["pending"], serde_json::json!([first, second]));
}
