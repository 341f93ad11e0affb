//! Whose files set-up would read: the main branch's, a person's, or an agent's.

use std::collections::BTreeSet;

use globset::GlobSet;
use ocx2_fossil::{File, Files, Mode};
use ocx2_protocol::run::Step;
use ocx2_protocol::validate;
use serde_json::{Map, Value};

use super::rules::{RULES, is_match};
use crate::base::error::{Error, Result};
use crate::hub::Hub;
use crate::workspace::snapshot::{Snapshot, differing};

/// The paths that a step's `files` name.
pub(crate) fn named_by<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Result<GlobSet> {
    let globs = Vec::from_iter(steps.into_iter().flat_map(|step| step.files.clone()));
    validate::paths(&globs).map_err(|why| Error::bad_input(why, "correct the step's `files`"))
}

pub(crate) fn only(files: &Files, named: &GlobSet) -> Files {
    let files = files.iter().filter(|(path, _)| named.is_match(path));
    files.map(|(path, file)| (path.clone(), file.clone())).collect()
}

/// The check-ins that a snapshot's files can be compared with, because no agent's work that has
/// not landed is in them.
pub(crate) struct Origin {
    /// The newest one that the snapshot descends from.
    pub base: Snapshot,
    /// Whether the main branch holds `base`.
    pub is_on_main: bool,
    /// The files of the main branch's tip, and of a check-in that was merged in.
    others: Vec<Files>,
}

impl Origin {
    pub(crate) fn of(hub: &Hub, snapshot: &Snapshot, tip: &Snapshot) -> Result<Self> {
        let (base, is_on_main) = newest_without_agent(hub, &snapshot.base, &tip.base)?;
        let mut others = vec![tip.files.clone()];
        if let Some(merged) = &snapshot.merged {
            others.push(hub.repo.files(&newest_without_agent(hub, merged, &tip.base)?.0)?);
        }
        Ok(Self { base: Snapshot::of(&hub.repo, &base)?, is_on_main, others })
    }

    /// The paths at which a snapshot holds what only an agent has written, or has removed.
    pub(super) fn edited_in(&self, snapshot: &Snapshot) -> BTreeSet<String> {
        let changed = differing(&self.base.files, &snapshot.files).into_iter();
        changed
            .filter(|path| self.others.iter().all(|it| it.get(path) != snapshot.files.get(path)))
            .collect()
    }

    /// The snapshot without the agent's edits. A file that the agent added is there but empty,
    /// since tools refuse a manifest that names a file which does not exist.
    pub(super) fn without(
        &self,
        edited: &BTreeSet<String>,
        snapshot: &Snapshot,
        named: &GlobSet,
    ) -> Snapshot {
        let mut view = Snapshot { base: self.base.base.clone(), ..snapshot.clone() };
        for path in edited {
            view.files.remove(path);
            match self.base.files.get(path) {
                Some(file) => drop(view.files.insert(path.clone(), file.clone())),
                None if named.is_match(path) => {}
                None => view.put(path, Mode::Plain, Vec::new()),
            }
        }
        view
    }

    /// Whether the agent changed only what a step reads as data.
    pub(super) fn is_data_edit(
        &self,
        hub: &Hub,
        step: &Step,
        snapshot: &Snapshot,
        path: &str,
    ) -> bool {
        let (old, new) = (self.base.files.get(path), snapshot.files.get(path));
        // An archive can be saved under a manifest's name.
        let is_binary =
            |file: &File| snapshot.content(&hub.repo, &file.hash).is_ok_and(|it| it.contains(&0));
        if new.is_some_and(|file| file.mode == Mode::Link || is_binary(file)) {
            return false;
        }
        let usual = RULES.data.iter().chain(&RULES.locks).filter(|_| step.data.is_empty());
        let entries = step.data.iter().chain(usual);
        let entries = entries.map(|entry| entry.split_once('#').unwrap_or((entry, "")));
        let keys = Vec::from_iter(entries.filter(|it| is_match(it.0, path)).map(|it| it.1));
        if keys.contains(&"") || keys.is_empty() {
            return !keys.is_empty();
        }
        let read = |file: Option<&File>| -> Option<Map<String, Value>> {
            let Some(file) = file else { return Some(Map::new()) };
            let bytes = snapshot.content(&hub.repo, &file.hash).ok()?;
            serde_json::from_str(&crate::base::files::text(&bytes).ok()?).ok()
        };
        let rest = |mut fields: Map<String, Value>| {
            fields.retain(|name, _| !keys.iter().any(|key| is_match(key, name)));
            fields
        };
        match (read(old), read(new)) {
            (Some(old), Some(new)) => rest(old) == rest(new),
            // An edit that cannot be parsed counts as data. The tool will refuse it too, and its
            // error is what the agent needs.
            (Some(_), None) => true,
            (None, _) => false,
        }
    }
}

/// Goes back from a check-in to the newest one that holds no agent's work beyond the main
/// branch's, and says whether that one is on the main branch.
fn newest_without_agent(hub: &Hub, checkin: &str, tip: &str) -> Result<(String, bool)> {
    let (mut found, mut at) = (None, Some(checkin.to_owned()));
    let is_on_main = |checkin: &str| hub.repo.is_ancestor(checkin, tip);
    let fork = hub.repo.common_ancestor(checkin, tip)?;
    while let Some(checkin) = at {
        if fork.as_ref() == Some(&checkin) || is_on_main(&checkin)? {
            break;
        }
        let parents = hub.repo.checkin(&checkin)?.parents;
        let sender = hub.checkin_sender(&checkin)?;
        let mut is_clean = sender.map(|it| hub.is_agent(&it)).transpose()? == Some(false);
        for merged in parents.iter().skip(1) {
            is_clean = is_clean && is_on_main(merged)?;
        }
        found = found.or(Some(checkin)).filter(|_| is_clean);
        at = parents.into_iter().next();
    }
    Ok(found.map_or_else(|| (fork.unwrap_or_else(|| tip.into()), true), |own| (own, false)))
}
