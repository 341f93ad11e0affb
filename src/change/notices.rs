//! What whoever judges a change should know first: what it does to tests and the check, and which
//! binary files and dependencies it adds. `data/dependencies.json` says where those are named.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use ocx2_protocol::text;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Change;
use super::rules::{Expression, Passage};
use crate::base::error::Result;
use crate::workspace::patterns::Patterns;

/// The most that one notice names, and the most concerns that get a notice each.
const NAMED: usize = 8;

static KNOWN: LazyLock<Known> = LazyLock::new(read_data);
/// Read apart from the rest, since every diff needs it and the rest is slow to compile.
static GENERATED: LazyLock<Generated> = LazyLock::new(read_data);

fn read_data<T: DeserializeOwned>() -> T {
    serde_json::from_str(include_str!("../../data/dependencies.json"))
        .expect("data/dependencies.json is valid")
}

#[derive(Deserialize)]
struct Generated {
    lock_files: Patterns,
    generated: Patterns,
}

#[derive(Deserialize)]
struct Known {
    /// Manifests in JSON or TOML, which have their dependencies under a `key`.
    tables: Patterns,
    key: Expression,
    /// Other manifests. The first group of `text` is a dependency's name.
    lists: Vec<Passage>,
}

/// Whether a file's name says that a program writes it.
pub(super) fn is_generated(path: &str) -> bool {
    GENERATED.lock_files.matches(path) || GENERATED.generated.matches(path)
}

impl Change<'_> {
    /// Each reads as the rest of a sentence whose subject is the change. The gravest come first.
    pub(crate) fn notices(&self, check: &str) -> Result<Vec<String>> {
        let concerns = self.concerns(check)?;
        let mut notices = Vec::from_iter(concerns.iter().take(NAMED).map(ToString::to_string));
        if concerns.len() > NAMED {
            notices.push(format!("makes such changes in {} more files", concerns.len() - NAMED));
        }
        let (mut tests, mut binaries, mut dependencies) = (Vec::new(), Vec::new(), BTreeSet::new());
        for path in self.paths() {
            let Some(file) = self.new.get(&path) else { continue };
            let is_manifest = KNOWN.tables.matches(&path)
                || KNOWN.lists.iter().any(|list| list.paths.matches(&path));
            if is_manifest {
                let old = dependencies_in(&path, &self.old_text(&path)?);
                let new = dependencies_in(&path, &self.new_text(&path)?);
                dependencies.extend(new.difference(&old).cloned());
            } else if !self.old.contains_key(&path) {
                let is_moved = || self.old.values().any(|old| old.hash == file.hash);
                if (self.content)(&file.hash)?.contains(&0) && !is_moved() {
                    binaries.push(path);
                }
            } else if self.rules.tests.matches(&path) && concerns.iter().all(|it| it.path != path) {
                tests.push(path);
            }
        }
        for (what, names) in [
            ("changes tests", tests),
            ("adds binary files", binaries),
            ("adds dependencies", Vec::from_iter(dependencies)),
        ] {
            let shown = |name: &String| format!("`{:.200}`", text::visible(name).replace('`', " "));
            let mut listed = Vec::from_iter(names.iter().take(NAMED).map(shown)).join(", ");
            if names.len() > NAMED {
                listed += &format!(" and {} more", names.len() - NAMED);
            }
            notices.extend((!names.is_empty()).then(|| format!("{what}: {listed}")));
        }
        Ok(notices)
    }
}

fn dependencies_in(path: &str, text: &str) -> BTreeSet<String> {
    if let Some(list) = KNOWN.lists.iter().find(|list| list.paths.matches(path)) {
        let found = list.text.0.captures_iter(text);
        return found.filter_map(|it| Some(it.get(1)?.as_str().to_owned())).collect();
    }
    let manifest = serde_json::from_str(text).ok().or_else(|| toml::from_str::<Value>(text).ok());
    let mut names = BTreeSet::new();
    gather(&manifest.unwrap_or_default(), false, &mut names);
    names
}

/// Dependencies are a table's keys, or the first words of a list's items. A table of lists groups them.
fn gather(value: &Value, is_inside: bool, names: &mut BTreeSet<String>) {
    match value {
        Value::Object(table) => {
            for (key, value) in table {
                if is_inside && !value.is_array() {
                    names.insert(key.clone());
                } else {
                    gather(value, is_inside || KNOWN.key.0.is_match(key), names);
                }
            }
        }
        Value::Array(items) if is_inside => {
            let ends_name = |it: char| !it.is_alphanumeric() && !"._-".contains(it);
            let texts = items.iter().filter_map(|it| it.as_str().or(it["name"].as_str()));
            names.extend(texts.filter_map(|it| it.split(ends_name).next()).map(String::from));
        }
        _ => {}
    }
}
