//! USAGE.md is true.

use std::path::Path;

use ocx2::tools::common::row::{HelpGroup, Row, Surface};

use crate::support::{PROGRAM, World, run};

const MANUAL: &str = include_str!("../USAGE.md");

fn blocks(language: &str) -> String {
    let opened =
        MANUAL.split("\n```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    opened.map(|block| format!("{block}\n")).collect()
}

#[test]
fn its_script_runs_and_lands_the_change() {
    let mut world = World::empty();
    let path = [Path::new(PROGRAM).parent().unwrap().into()]
        .into_iter()
        .chain(std::env::split_paths(&world.env["PATH"]));
    world.env.insert("PATH", std::env::join_paths(path).unwrap());
    let script = world.write("session.sh", blocks("sh"));
    let said = run(world.program("sh").arg("-ex").arg(script), b"").exits(0).out;
    assert!(said.contains("outcome: committed") && said.contains("43"), "{said}");
    assert_eq!(world.cat("trunk", "answer.txt"), "42\n");
}

#[test]
fn it_lists_every_tool_as_help_does() {
    let tools = ocx2::table::TABLE.rows().filter(|row| row.spec.group != HelpGroup::Plumbing);
    let mut rows: Vec<_> = tools.collect();
    rows.sort_by_key(|row| row.spec.group);
    let (outside, inside) = rows.into_iter().partition(|row| row.spec.is_on(Surface::Terminal));
    let of = |rows: Vec<&Row>| {
        let lines = rows.iter().map(|row| format!("| `{}` | {} |\n", row.spec.name, row.about()));
        format!("| tool | what it does |\n| --- | --- |\n{}", String::from_iter(lines))
    };
    let table =
        format!("{}\nOnly an agent, during its turn, has these:\n\n{}", of(outside), of(inside));
    assert!(MANUAL.ends_with(&table), "USAGE.md must end in:\n{table}");
}
