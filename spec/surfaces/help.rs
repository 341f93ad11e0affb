//! The first page of help, and what the rows of the table say about their arguments.

use ocx2::table::TABLE;
use ocx2::tools::common::row::Surface;

use crate::support::{PROGRAM, World, run};

#[test]
fn the_first_page_shows_the_daily_tools_and_all_shows_the_rest() {
    let world = World::empty();
    let listed = |words: &[&str]| {
        let page = run(world.program(PROGRAM).args(words), b"").exits(0).out;
        let lines = page.lines().filter(|line| line.starts_with("  "));
        (
            Vec::from_iter(lines.filter_map(|it| it.split_whitespace().next().map(String::from))),
            page,
        )
    };
    let every = Vec::from_iter(TABLE.offered(Surface::Terminal).iter().map(|row| row.spec.name));
    let (daily, page) = listed(&["help"]);
    assert!((12..=18).contains(&daily.len()) && page.contains("`ocx2 help --all`"), "{page}");
    assert!(["init", "up", "launch", "land"].iter().all(|name| daily.iter().any(|it| it == name)));
    assert_eq!(listed(&[]).0, daily);
    assert_eq!(listed(&["help", "--all"]).0, every);
    assert_eq!(world.ok(&["help"])["tools"].as_array().unwrap().len(), every.len());
}

#[test]
fn a_typo_gets_the_nearest_name() {
    let world = World::empty();
    let said = |words: &[&str]| run(world.program(PROGRAM).args(words), b"").exits(2).err;
    for (typo, meant) in [("stauts", "status"), ("lanch", "launch"), ("INIT", "init")] {
        assert!(said(&[typo]).contains(&format!("`ocx2 {meant}`")), "{}", said(&[typo]));
    }
    assert!(said(&["help", "qeue"]).contains("`ocx2 queue`"));
    assert!(!said(&["zzzzzz"]).contains("mean"));
}

/// Secrets are taken out of prose, so an argument that lacks the mark could leak one.
#[test]
fn every_text_note_and_title_is_marked_as_prose() {
    let mut unmarked = Vec::new();
    for row in TABLE.rows() {
        let schema = (row.input)();
        for name in ["text", "note", "title"] {
            if schema["properties"].get(name).is_some_and(|it| it.get("x-prose").is_none()) {
                unmarked.push((row.spec.name, name));
            }
        }
    }
    assert!(unmarked.is_empty(), "add `#[schemars(extend(\"x-prose\" = …))]` to {unmarked:?}");
}
