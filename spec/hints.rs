//! Every command that a message prints runs as printed, once its capital words are filled in.

use std::collections::BTreeSet;
use std::ffi::OsString;

use ocx2::surfaces::cli::parser::parse;
use ocx2::table::TABLE;
use ocx2::tools::common::row::{Effect, Surface};

use crate::support::{PROGRAM, World, run};

/// Each command in backticks in the product's strings, with its file. `{}` stands for a value that
/// the message fills in.
fn commands() -> BTreeSet<(String, String)> {
    let mut found = BTreeSet::new();
    for (path, text) in crate::precepts::files() {
        let is_source = path.ends_with(".rs") && !path.starts_with("spec/");
        if !(is_source || path.starts_with("data/")) || path.contains("tests") {
            continue;
        }
        let lines = text.lines().map(str::trim).filter(|line| !line.starts_with("//"));
        let code = Vec::from_iter(lines).join("\n").replace("\\\n", "");
        for rest in code.split("`ocx2 ").skip(1) {
            let mut pieces = rest.split('`').next().unwrap().split(['{', '}']);
            let mut command = pieces.next().unwrap().to_owned();
            command.extend(pieces.skip(1).step_by(2).map(|after| format!("{{}}{after}")));
            found.insert((command.trim_end_matches("\\").to_owned(), path.clone()));
        }
    }
    assert!(found.len() > 100, "{found:?}");
    found
}

#[test]
fn the_command_line_takes_every_command_that_is_printed() {
    let mut refused = Vec::new();
    // A command whose tool is filled in is that tool's own name, which the table supplied.
    for (command, path) in commands().into_iter().filter(|(it, _)| !it.starts_with("{}")) {
        let (tool, rest) = command.split_once(' ').unwrap_or((&command, ""));
        let is_value = |word: &str| word == "{}" || word.chars().all(|it| it.is_ascii_uppercase());
        let rest = rest.split(" > ").next().unwrap().split_whitespace();
        let rest = rest.map(|word| if is_value(word) { "1" } else { word });
        let words = ["ocx2", tool.trim_end_matches("{}")].into_iter().chain(rest);
        let words: Vec<OsString> = words.map(Into::into).collect();
        if let [Err(error), Err(_)] =
            [Surface::Terminal, Surface::Inside].map(|surface| parse(&TABLE, &words, surface))
        {
            refused.push(format!("{path}: `ocx2 {command}`: {}", error.message));
        }
    }
    assert!(refused.is_empty(), "{}", refused.join("\n"));
}

#[test]
fn every_whole_command_that_only_reads_runs_beside_the_hub() {
    let world = World::new();
    let is_whole = |it: &String| !it.contains(|it: char| it.is_uppercase() || "{>".contains(it));
    let is_for_agents = |path: &str| path.starts_with("data/") || path.ends_with("turn/prompt.rs");
    let for_people = commands().into_iter().filter(|(_, path)| !is_for_agents(path));
    let commands = BTreeSet::from_iter(for_people.map(|it| it.0).filter(is_whole));
    let mut refused = Vec::new();
    for command in &commands {
        let spec = TABLE.find(command.split(' ').next().unwrap()).unwrap().spec;
        if spec.effect == Effect::Reads && spec.is_on(Surface::Terminal) {
            let ran = run(world.program(PROGRAM).args(command.split(' ')), b"");
            refused.extend((ran.code == 2).then(|| format!("`ocx2 {command}`: {}", ran.err)));
        }
    }
    assert!(refused.is_empty(), "{}", refused.join("\n"));
}
