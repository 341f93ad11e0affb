//! Skills: folders on the main branch that hold a `SKILL.md`.

use std::collections::{BTreeMap, BTreeSet};

use ocx2_fossil::{Files, Mode};
use schemars::JsonSchema;
use serde::Serialize;

use super::pages::check_name;
use crate::base::error::Result;
use crate::base::files;
use crate::hub::Hub;

/// Every run gets the skills in this folder.
const FOLDER: &str = ".ocx2/skills/";
pub(crate) const CARD: &str = "SKILL.md";
const MOST_FILES: usize = 50;

#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct Skill {
    pub name: String,
    pub description: String,
    /// Its folder on the main branch.
    pub folder: String,
    /// Each file's hash, by its path in that folder.
    #[serde(skip)]
    pub files: BTreeMap<String, String>,
}

/// The folders of the project's own skills.
pub(super) fn folders(tree: &Files) -> BTreeSet<String> {
    let names = tree.keys().filter_map(|path| Some(path.strip_prefix(FOLDER)?.split_once('/')?.0));
    names.map(|name| format!("{FOLDER}{name}")).collect()
}

/// A `SKILL.md` in the form that every runner can read, however its editor saved it.
pub(crate) fn clean(bytes: &[u8]) -> Result<String> {
    Ok(files::text(bytes)?.replace("\r\n", "\n").trim_start().into())
}

/// One field of a `SKILL.md`'s front matter, with the indented lines that continue it.
fn field(front: &str, name: &str) -> Option<String> {
    let value_of = |line: &str| {
        let (key, value) = line.split_once(':')?;
        key.eq_ignore_ascii_case(name).then(|| value.trim().to_owned())
    };
    let mut lines = front.lines();
    let first = lines.find_map(value_of)?;
    let more = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let whole = more.fold(first, |whole, line| format!("{whole} {}", line.trim()));
    Some(scalar(whole.trim()).trim().to_owned()).filter(|it| !it.is_empty())
}

/// A YAML value without its block sign, its quotes or the comment after it.
fn scalar(value: &str) -> &str {
    match value.chars().next() {
        Some('>' | '|') => value[1..].trim_start_matches(['-', '+']),
        Some(quote @ ('"' | '\'')) => value[1..].rsplit_once(quote).map_or(value, |it| it.0),
        _ => value.split_once(" #").map_or(value, |it| it.0),
    }
}

pub(crate) fn read(hub: &Hub, tree: &Files, folder: &str) -> Result<Skill, String> {
    let folder = folder.trim_start_matches("./").trim_end_matches('/');
    let (prefix, mut files) = (format!("{folder}/"), BTreeMap::new());
    for (path, file) in tree.iter().filter(|(_, file)| file.mode != Mode::Link) {
        if let Some(path) = path.strip_prefix(&prefix) {
            let path = if path.eq_ignore_ascii_case(CARD) { CARD } else { path };
            files.insert(path.to_owned(), file.hash.clone());
        }
    }
    if files.len() > MOST_FILES {
        return Err(format!("it has {} files; the limit is {MOST_FILES}", files.len()));
    }
    let card = files.get(CARD).ok_or(format!("the main branch has no {prefix}{CARD}"))?;
    let card = clean(&hub.repo.content(card).map_err(|error| error.message)?)
        .map_err(|error| format!("{prefix}{CARD}: {}; {}", error.message, error.hint))?;
    let front = card.strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
    let (front, _) =
        front.ok_or(format!("{CARD} does not begin with front matter between `---` lines"))?;
    let needed =
        |name| field(front, name).ok_or(format!("the front matter of {CARD} has no `{name}`"));
    let (name, description) = (needed("name")?, needed("description")?);
    check_name(&name)?;
    Ok(Skill { name, description, folder: folder.into(), files })
}
