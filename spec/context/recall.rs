//! Recall against Fossil's own search, on Fossil's own help as wiki pages.

use super::{field_of_each, page, push_all};
use crate::support::World;

const QUESTIONS: &str = include_str!("questions.tsv");
const DEPTH: usize = 5;

fn fossils_own(world: &World, query: &str) -> Vec<String> {
    let printed =
        world.fossil(&["search", "--wiki", "--highlight", "0", "-n", "0", "-W", "0", query]);
    let names = printed.split("Wiki: ").skip(1).filter_map(|rest| rest.split_whitespace().next());
    names.take(DEPTH).map(String::from).collect()
}

#[test]
fn recall_is_no_worse_than_that_of_fossils_own_search() {
    let world = World::empty().on_newest_fossil().init(&[("answer.txt", "41\n")], "true");
    let help =
        |arguments: &[&str]| world.fossil_in("", &[&["help"], arguments].concat()).exits(0).out;
    let commands = help(&["--all"]);
    push_all(&world, commands.split_whitespace().map(|name| page("boss", name, &help(&[name]))));
    world.fossil(&["fts-config", "enable", "w"]);
    world.fossil(&["fts-config", "tokenizer", "porter"]);
    world.fossil(&["fts-config", "index", "on"]);

    let ours = |query: &str| {
        field_of_each(&world.ok(&["search", query, "--limit", &DEPTH.to_string()])["hits"], "place")
    };
    let rows = QUESTIONS.lines().filter(|line| !line.starts_with('#'));
    let rows: Vec<Vec<&str>> = rows.map(|line| line.split('\t').collect()).collect();
    for (form, column) in [("questions", 1), ("keywords", 2)] {
        let recalled = |search: &dyn Fn(&str) -> Vec<String>| {
            let is_found = |row: &&Vec<&str>| {
                search(row[column]).iter().any(|name| row[0].split(',').any(|it| it == name))
            };
            rows.iter().filter(is_found).count()
        };
        let (ours, theirs) = (recalled(&ours), recalled(&|query| fossils_own(&world, query)));
        let pages = commands.split_whitespace().count();
        println!(
            "{form}, top {DEPTH} of {pages} pages: ocx2 {ours}, Fossil {theirs}, of {}",
            rows.len()
        );
        assert!(ours >= theirs && ours * 2 >= rows.len(), "{form}: {ours} against {theirs}");
        assert!(theirs > 0 || form == "questions", "Fossil's search was not read");
    }
}
