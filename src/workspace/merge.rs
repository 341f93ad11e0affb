//! Three-way merges, in memory, from the hub's artifacts: no program reads anyone's tree.
//!
//! Every conflict leaves something in the tree that no commit may hold: markers in a text, or else
//! a file under a name of its own. So doing nothing settles none.

mod sides;
mod text;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gix_attributes::State;
use ocx2_fossil::{File, Files, Mode, Repository};

use self::sides::{Side, Version};
pub(crate) use self::text::has_markers;
use super::Content;
use super::attributes::{Attributes, value};
use super::conversion::Conversion;
use super::snapshot::{Snapshot, has_room_for, holds_folder};
use super::tree::Tree;
use crate::base::error::Result;

/// Ends the name under which their side is set aside, if both sides changed a file that cannot hold
/// markers.
const THEIRS: &str = "~theirs";
/// Ends the name of a file that is set aside because the conflict is over whether it stays, or
/// where.
const UNSETTLED: &str = "~conflict";

/// The paths in conflict, each with a sentence on what the two sides did.
pub(crate) type Conflicts = BTreeMap<String, String>;

/// The path in conflict, if this is a file that a merge set aside.
pub(crate) fn set_aside_from(path: &str) -> Option<&str> {
    path.strip_suffix(THEIRS).or(path.strip_suffix(UNSETTLED))
}

/// Brings into `ours` what changed from `ancestor` to `theirs`, and names the paths in conflict.
pub(crate) fn merge(
    repo: &Repository,
    ours: &mut Snapshot,
    ancestor: &str,
    theirs: &str,
) -> Result<Vec<String>> {
    Ok(merge_from(repo, ours, &Snapshot::of(repo, ancestor)?, theirs)?.into_keys().collect())
}

/// Merges into a tree, of which `snapshot` was just taken, keeping its uncommitted changes.
pub(crate) fn into_tree(
    repo: &Repository,
    tree: &mut Tree,
    mut snapshot: Snapshot,
    ancestor: &Snapshot,
    theirs: &str,
) -> Result<Conflicts> {
    let (before, old_rules) = (snapshot.files.clone(), snapshot.attributes(repo)?);
    let conflicts = merge_from(repo, &mut snapshot, ancestor, theirs)?;
    let (rules, mut written) = (snapshot.attributes(repo)?, snapshot.files.clone());
    written.retain(|path, file| {
        before.get(path) != Some(&*file)
            || Conversion::of(&old_rules, path, file.mode)
                != Conversion::of(&rules, path, file.mode)
    });
    // The old name of a renamed file goes last, so that a full disk loses none of its edits.
    let removed = before.keys().filter(|path| !snapshot.files.contains_key(*path));
    let (first, last): (Vec<_>, Vec<_>) =
        removed.partition(|path| !has_room_for(&snapshot.files, path));
    first.into_iter().try_for_each(|path| tree.remove(path))?;
    tree.check_out(&written, &snapshot.files, |hash| snapshot.content(repo, hash))?;
    last.into_iter().try_for_each(|path| tree.remove(path)).map(|()| conflicts)
}

fn merge_from(
    repo: &Repository,
    ours: &mut Snapshot,
    ancestor: &Snapshot,
    theirs: &str,
) -> Result<Conflicts> {
    let stored = |hash: &str| match ancestor.contents.get(hash) {
        Some(bytes) => Ok(bytes.clone()),
        None => ours.content(repo, hash),
    };
    let attributes = Attributes::of(&ours.files, |_, file| stored(&file.hash))?;
    let (files, made, conflicts) = Default::default();
    let mut merge = Merge { stored: &stored, attributes, files, made, conflicts };
    merge.trees(&ancestor.files, &ours.files, &repo.files(theirs)?)?;
    let Merge { files, made, conflicts, .. } = merge;
    ours.files = files;
    for (path, file) in ours.files.clone() {
        if let Some(bytes) = made.get(&file.hash) {
            ours.put(&path, file.mode, bytes.clone());
        }
    }
    Ok(conflicts)
}

/// A merge under way.
struct Merge<'a> {
    stored: &'a dyn Content,
    /// The attributes of our side, which are the ones that git would use.
    attributes: Attributes,
    files: Files,
    /// The content that neither side has, by hash.
    made: HashMap<String, Vec<u8>>,
    conflicts: Conflicts,
}

impl Merge<'_> {
    fn trees(&mut self, old: &Files, our_files: &Files, their_files: &Files) -> Result<()> {
        let mut ours = Side::new(old, our_files, their_files, self.stored)?;
        let mut theirs = Side::new(old, their_files, our_files, self.stored)?;
        let stuck = [ours.follow_folders(old, &theirs), theirs.follow_folders(old, &ours)];
        // Our new paths are filled before theirs, so what is at a path first is our side of it.
        let mut arriving = [Vec::new(), Vec::new()];
        for (path, file) in old {
            let sides = [ours.take(path), theirs.take(path)];
            for (side, version) in self.old_file(path, file, sides)? {
                arriving[side].push(version);
            }
        }
        for (versions, added) in arriving.into_iter().zip([ours.files, theirs.files]) {
            let versions = versions.into_iter().map(|it| (it.path, it.file));
            for (path, mut file) in versions.chain(added) {
                if let Some(first) = self.files.remove(&path) {
                    file = self.both(&path, None, &first, &file, "Both sides added this file")?;
                }
                self.files.insert(path, file);
            }
        }
        for (side, stuck) in stuck.into_iter().enumerate() {
            for (path, other_did) in stuck {
                let Some(file) = self.files.remove(&path) else { continue };
                let mut deeds = ["added this file".to_owned(), other_did];
                deeds.rotate_left(side);
                let Version { path, file } = self.disputed(side, Version { path, file }, &deeds)?;
                self.files.insert(path, file);
            }
        }
        self.clear_the_way_for_folders();
        Ok(())
    }

    /// What becomes of one of the ancestor's files, and which side chose each path: 0 is ours.
    fn old_file(
        &mut self,
        path: &str,
        old: &File,
        sides: [Option<Version>; 2],
    ) -> Result<Vec<(usize, Version)>> {
        let is_untouched = |it: &Version| it.path == path && it.file == *old;
        let deed = |version: &Option<Version>| match version {
            None => format!("removed `{path}`"),
            Some(it) if it.path == path => format!("changed `{path}`"),
            Some(it) => format!("renamed `{path}` to `{}`", it.path),
        };
        let deeds = || sides.each_ref().map(deed);
        Ok(match &sides {
            [None, None] => Vec::new(),
            [Some(kept), None] | [None, Some(kept)] if is_untouched(kept) => Vec::new(),
            [Some(kept), None] => vec![(0, self.disputed(0, kept.clone(), &deeds())?)],
            [None, Some(kept)] => vec![(1, self.disputed(1, kept.clone(), &deeds())?)],
            [Some(mine), Some(their)]
                if mine.path == their.path || mine.path == path || their.path == path =>
            {
                let (side, target) =
                    if mine.path == path { (1, &their.path) } else { (0, &mine.path) };
                let what = match target == path {
                    true => "Both sides changed this file".into(),
                    false => format!(
                        "Both sides changed this file, and {} {}",
                        ["ours", "theirs"][side],
                        deeds()[side]
                    ),
                };
                let file = self.both(target, Some(old), &mine.file, &their.file, &what)?;
                vec![(side, Version { path: target.clone(), file })]
            }
            [Some(mine), Some(their)] => vec![
                (0, self.disputed(0, mine.clone(), &deeds())?),
                (1, self.disputed(1, their.clone(), &deeds())?),
            ],
        })
    }

    fn content(&self, file: &File) -> Result<Vec<u8>> {
        self.made.get(&file.hash).map_or_else(|| (self.stored)(&file.hash), |it| Ok(it.clone()))
    }

    fn make(&mut self, bytes: Vec<u8>, mode: Mode) -> File {
        let hash = ocx2_fossil::hash(&bytes);
        self.made.insert(hash.clone(), bytes);
        File { hash, mode }
    }

    /// Merges two versions of a file. `what` begins the sentence on a conflict.
    fn both(
        &mut self,
        path: &str,
        old: Option<&File>,
        mine: &File,
        their: &File,
        what: &str,
    ) -> Result<File> {
        if mine == their || Some(their) == old {
            return Ok(mine.clone());
        }
        if Some(mine) == old {
            return Ok(their.clone());
        }
        let mode = match old {
            Some(old) if old.mode == mine.mode => their.mode,
            None if their.mode == Mode::Executable => their.mode,
            _ => mine.mode,
        };
        let has_link = [mine.mode, their.mode].contains(&Mode::Link);
        // One side may have changed only the mode.
        let is_old = |file: &File| old.is_some_and(|old| old.hash == file.hash);
        if !has_link && (is_old(mine) || is_old(their) || mine.hash == their.hash) {
            return Ok(File { hash: if is_old(mine) { their } else { mine }.hash.clone(), mode });
        }
        let old = old.map_or(Ok(Vec::new()), |old| self.content(old))?;
        let texts = [old, self.content(mine)?, self.content(their)?];
        let [driver] = self.attributes.get(path, ["merge"]);
        let is_binary = driver == State::Unset || driver == value("binary");
        if has_link || is_binary || texts.iter().any(|it| it.contains(&0)) {
            let aside = format!("{path}{THEIRS}");
            let said = format!("{what}. It cannot be merged by lines, so theirs is `{aside}`.");
            self.conflicts.insert(path.into(), said);
            self.files.insert(aside, their.clone());
            return Ok(mine.clone());
        }
        let (merged, is_clean) =
            text::merge(&texts[0], &texts[1], &texts[2], driver == value("union"));
        if !is_clean {
            self.conflicts.insert(path.into(), format!("{what}. Markers show the lines of each."));
        }
        Ok(self.make(merged, mode))
    }

    /// Marks one side's file when the sides disagree on whether it stays, or where.
    fn disputed(
        &mut self,
        side: usize,
        kept: Version,
        [we, they]: &[String; 2],
    ) -> Result<Version> {
        let (bytes, Version { path, file }) = (self.content(&kept.file)?, kept);
        let (version, next) = if file.mode == Mode::Link || bytes.contains(&0) {
            let aside = format!("{path}{UNSETTLED}");
            let next = format!("Move `{aside}` to where it belongs, or remove it.");
            (Version { path: aside, file }, next)
        } else {
            let file = self.make(text::marked_whole(&bytes, side == 0, we, they), file.mode);
            let next = "Remove the file, or keep it and take out its three marker lines.";
            (Version { path: path.clone(), file }, next.into())
        };
        self.conflicts.insert(path, format!("Ours {we}, and theirs {they}. {next}"));
        Ok(version)
    }

    /// One side may have made a file where the other made a folder.
    fn clear_the_way_for_folders(&mut self) {
        let in_the_way = self.files.keys().filter(|path| holds_folder(&self.files, path));
        for path in BTreeSet::from_iter(in_the_way.cloned()) {
            let aside = format!("{path}{UNSETTLED}");
            let said = format!(
                "One side has a folder here, and the other a file. Move `{aside}` to where it belongs, or remove it."
            );
            if let Some(file) = self.files.remove(&path) {
                self.files.insert(aside, file);
                self.conflicts.insert(path, said);
            }
        }
    }
}
