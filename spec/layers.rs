//! Holds the source to the order of layers that `docs/architecture.md` gives.

use std::collections::BTreeSet;

use regex_lite::Regex;

use crate::precepts::files;

/// The folders of `src/`, from the bottom up.
fn layers() -> Vec<&'static str> {
    let rows = include_str!("../docs/architecture.md").lines();
    rows.filter_map(|row| row.strip_prefix("| `src/")?.split(['/', '.']).next()).collect()
}

/// The module that a file of `src/` is, as its path from the crate's root.
fn module_of(path: &str) -> Option<Vec<&str>> {
    let name = path.strip_prefix("src/")?.strip_suffix(".rs")?;
    (!["lib", "main"].contains(&name)).then(|| name.trim_end_matches("/mod").split('/').collect())
}

/// Each path in a file that starts with `crate` or `super`, from the crate's root.
fn named_in<'a>(module: &[&'a str], text: &'a str) -> Vec<Vec<&'a str>> {
    let paths = Regex::new(r"\b(crate::|(?:super::)+)((?:\w+::)*)(\w+|\{[^}]*)").unwrap();
    let outside_tests = text.split("\nmod tests {").next().unwrap();
    let mut named = Vec::new();
    for found in paths.captures_iter(outside_tests) {
        let (_, [start, middle, last]) = found.extract();
        let kept = if start == "crate::" { 0 } else { module.len() - start.matches("::").count() };
        for name in last.trim_start_matches('{').split(',').map(str::trim) {
            let rest = middle.split("::").chain(name.split("::")).filter(|it| !it.is_empty());
            named.push(module[..kept].iter().copied().chain(rest).collect());
        }
    }
    named
}

/// Each import that breaks the order, as "file: what it names".
fn breaches(files: &[(String, String)]) -> Vec<String> {
    let layers = layers();
    let height = |name: &str| layers.iter().position(|it| *it == name).expect(name);
    let is_folder = |path: &[&str]| {
        let start = format!("src/{}/", path.join("/"));
        files.iter().any(|(path, _)| path.starts_with(&start))
    };
    let (mut found, mut between_siblings) = (Vec::new(), BTreeSet::new());
    for (path, text) in files {
        let Some(module) = module_of(path) else { continue };
        for to in named_in(&module, text).into_iter().filter(|to| !to.is_empty()) {
            let shared = module.iter().zip(&to).take_while(|(one, other)| one == other).count();
            let siblings = module.get(..=shared).zip(to.get(..=shared));
            let siblings = siblings.filter(|(from, to)| is_folder(from) && is_folder(to));
            let is_other_group =
                |(_, to): &(_, &[&str])| matches!(to, ["tools", it] if *it != "common");
            if height(to[0]) > height(module[0]) || siblings.as_ref().is_some_and(is_other_group) {
                found.push(format!("{path}: {}", to.join("::")));
            } else if let Some((from, to)) = siblings {
                between_siblings.insert((from.join("/"), to.join("/")));
            }
        }
    }
    // What remains, once every arrow into a folder that imports no sibling is gone, is a circle.
    loop {
        let (before, importers) = (between_siblings.len(), between_siblings.clone());
        between_siblings.retain(|(_, to)| importers.iter().any(|(from, _)| from == to));
        if between_siblings.len() == before {
            let circles = between_siblings.iter().map(|(from, to)| format!("src/{from}/: {to}/"));
            return found.into_iter().chain(circles).collect();
        }
    }
}

#[test]
fn a_folder_imports_only_lower_layers() {
    assert_eq!(breaches(&files()), [""; 0]);
}

#[test]
fn an_upward_import_another_group_of_tools_and_a_circle_are_found() {
    let planted = [
        ("src/hub/new.rs", "use crate::{base, turn};"),
        ("src/node/mod.rs", "fn f() { super::hub::open() }"),
        ("src/tools/ask/new.rs", "use crate::tools::see::wait::Wait;"),
        ("src/tools/see/new.rs", ""),
        ("src/git/inward/new.rs", "use crate::git::outward::mirror;"),
        ("src/git/outward/new.rs", "use super::super::inward::plan;"),
    ];
    let expected = [
        "src/hub/new.rs: turn",
        "src/node/mod.rs: hub::open",
        "src/tools/ask/new.rs: tools::see::wait::Wait",
        "src/git/inward/: git/outward/",
        "src/git/outward/: git/inward/",
    ];
    assert_eq!(breaches(&planted.map(|(path, text)| (path.into(), text.into()))), expected);
}

/// Each import in `cgi/src` of a later file. A name from the crate's root hides its file, so it
/// counts as one too.
fn breaches_in_cgi(files: &[(String, String)]) -> Vec<String> {
    let page = include_str!("../docs/architecture.md");
    let list = page.split_once("imports only those before it:").unwrap().1.split("\n\n").next();
    let order: Vec<Vec<&str>> =
        list.unwrap().split('`').skip(1).step_by(2).map(|it| it.split('/').collect()).collect();
    let mut found = Vec::new();
    for (path, text) in files {
        let Some(module) = path.strip_prefix("cgi/").and_then(module_of) else { continue };
        let own = order.iter().position(|it| *it == module).expect(path);
        for to in named_in(&module, text).into_iter().filter(|to| !to.is_empty()) {
            if order.iter().position(|it| to.starts_with(it)).is_none_or(|place| place > own) {
                found.push(format!("{path}: {}", to.join("::")));
            }
        }
    }
    found
}

#[test]
fn a_file_of_the_extension_imports_only_earlier_ones() {
    assert_eq!(breaches_in_cgi(&files()), [""; 0]);
    let planted = "use super::{record, text};\nuse crate::Problem;";
    assert_eq!(
        breaches_in_cgi(&[("cgi/src/pages/parts.rs".into(), planted.into())]),
        ["cgi/src/pages/parts.rs: pages::record", "cgi/src/pages/parts.rs: Problem"]
    );
}

/// A method that a higher layer adds to a type is an import that no `use` line shows.
/// So `impl Hub` stands only in `src/hub/`, where the ways to send SQL to the index are private.
#[test]
fn a_types_methods_stand_in_the_layer_that_defines_it() {
    let defined = Regex::new(r"\b(?:struct|enum) (\w+)").unwrap();
    let extended = Regex::new(r"(?m)^impl(?:<[^>]*>)? (?:\w+::)*(\w+)(?:<.*>)? \{").unwrap();
    let files = files();
    let found = |pattern: &Regex| {
        let mut names = BTreeSet::new();
        for (path, text) in &files {
            let Some(module) = module_of(path) else { continue };
            names
                .extend(pattern.captures_iter(text).map(|it| format!("{}: {}", module[0], &it[1])));
        }
        names
    };
    let (defined, extended) = (found(&defined), found(&extended));
    assert!(extended.contains("hub: Hub"));
    assert_eq!(Vec::from_iter(extended.difference(&defined).cloned()), [""; 0]);
}
