//! A plain folder as a hub's first check-in.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use ocx2_fossil::{Files, Glob};

use super::unignored::Unignored;
use super::with_logs;
use crate::base::error::{AtPath, Error, Result};
use crate::base::files;
use crate::git::excludes;
use crate::git::inward::LeftOut;
use crate::hub::Hub;
use crate::hub::origin::Origin;
use crate::hub::push::Push;
use crate::secrets::refuse_secret;
use crate::workspace::attributes::Attributes;
use crate::workspace::conversion::is_raw_on_lfs_path;
use crate::workspace::secret_files;
use crate::workspace::snapshot::Snapshot;
use crate::workspace::tree::Tree;

const IGNORE_GLOB: &str = ".fossil-settings/ignore-glob";

/// The outermost paths under a folder for which `picks` is true. It is not asked about what they
/// contain.
fn outermost(
    folder: &Path,
    prefix: &str,
    picks: &mut dyn FnMut(&str, bool) -> bool,
) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).at(folder)? {
        let entry = entry.at(folder)?;
        let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
        let is_folder = entry.file_type().at(&path)?.is_dir();
        if picks(&path, is_folder) {
            found.push(path);
        } else if is_folder {
            // A folder that cannot be read is either ignored, or named by the snapshot's own error.
            found.extend(outermost(&entry.path(), &format!("{path}/"), picks).unwrap_or_default());
        }
    }
    Ok(found)
}

fn holds(files: &Files, path: &str, is_folder: bool) -> bool {
    let inner = format!("{path}/");
    let first_inside = files.range(inner.clone()..).next();
    files.contains_key(path)
        || (is_folder && first_inside.is_some_and(|it| it.0.starts_with(&inner)))
}

/// Removes each new file that belongs in LFS or looks like a secret, since the hub would keep it
/// for good.
fn take_out_unfit_files(snapshot: &mut Snapshot, attributes: &Attributes) -> Vec<LeftOut> {
    let mut taken = Vec::new();
    snapshot.files.retain(|path, file| {
        let bytes = snapshot.contents.get(&file.hash);
        let bytes = bytes.filter(|_| !snapshot.base_files.contains_key(path));
        if bytes.is_some_and(|bytes| is_raw_on_lfs_path(attributes, path, file.mode, bytes)) {
            let why = "it belongs in Git LFS; commit it with git, and import that".into();
            taken.push(LeftOut { path: path.clone(), why });
            return false;
        }
        let Some(what) = bytes.and_then(|bytes| secret_files::resembles(path, bytes)) else {
            return true;
        };
        let why = format!("it looks like {what}; if it is not a secret, commit it with Fossil");
        taken.push(LeftOut { path: path.clone(), why });
        false
    });
    taken
}

/// Commits a folder. Gives the check-in, whether it is new, and the files that were left out.
pub(crate) fn commit(hub: &Hub, user: &str, folder: &Path) -> Result<(String, bool, Vec<LeftOut>)> {
    let main = hub.repo.main_branch()?;
    let tip = hub.repo.resolve_checkin(&main)?;
    let node = hub.node.folder.canonicalize().at(&hub.node.folder)?;
    let own = with_logs(hub.repo.path()).into_iter().chain([node]);
    let inside = |path: PathBuf| Some(path.strip_prefix(folder).ok()?.to_str()?.to_owned());
    let own: Vec<String> = own.filter_map(inside).collect();
    // A snapshot reads this setting from its base, and the first one has no base.
    let glob = files::read(&folder.join(IGNORE_GLOB)).ok().flatten().unwrap_or_default();
    let mut globbed = Vec::new();
    if !glob.is_empty() {
        let glob = Glob::parse(&glob);
        globbed = outermost(folder, "", &mut |path, is_folder| {
            glob.matches(path) || (is_folder && glob.matches(&format!("{path}/")))
        })?;
    }
    let mut ignored = Vec::new();
    for unignored in Unignored::by_repositories_around(folder)? {
        ignored.extend(outermost(folder, "", &mut |path, _| !unignored.holds(path))?);
    }
    let mut tree = Tree::borrow(folder, [&own[..], &globbed, &ignored].concat())?;
    let mut snapshot = Snapshot::take(&hub.repo, &mut tree, &tip, None)?;
    let secrets = hub.node.redactor(Vec::new())?;
    for (path, file) in &snapshot.files {
        let bytes = snapshot.contents.get(&file.hash).map_or(&[][..], Vec::as_slice);
        refuse_secret(&secrets, path, bytes)?;
    }
    let attributes = snapshot.attributes(&hub.repo)?;
    let unfit = take_out_unfit_files(&mut snapshot, &attributes);

    let mut folders = BTreeSet::new();
    let absent = outermost(folder, "", &mut |path, is_folder| {
        folders.extend(is_folder.then(|| path.to_owned()));
        !holds(&snapshot.files, path, is_folder)
    })?;
    let explain = |path: String| {
        let why = match snapshot.left_out.iter().find(|it| it.0 == path) {
            Some((_, why)) => why,
            None if globbed.contains(&path) => "`ignore-glob` names it",
            None if path.rsplit('/').next() == Some(".git") => "it is git's own",
            None if folders.contains(&path) => "it is ignored, or holds only ignored files",
            None => "it is ignored",
        };
        LeftOut { why: why.into(), path }
    };
    let is_explained = |path: &String| {
        own.contains(path) || unfit.iter().any(|it| Path::new(&it.path).starts_with(path))
    };
    let mut others: Vec<_> = absent.into_iter().filter(|it| !is_explained(it)).collect();
    others.sort();
    // The secrets come first, since the terminal shows only the start of a long list.
    let left_out = unfit.into_iter().chain(others.into_iter().map(explain)).collect();

    if snapshot.changed().is_empty() {
        return Ok((tip, false, left_out));
    }
    if !snapshot.base_files.is_empty() {
        return Err(Error::refused(
            "the repository already holds a project",
            "leave out `--from`, or name a new file with `-R`",
        ));
    }
    let mut origin = Origin::of(&hub.repo)?;
    origin.excludes = excludes::of_user(Some(folder));
    origin.save(&hub.repo)?;
    let (mut push, comment) = (Push::from(user), "The project as it was brought in.");
    let checkin = snapshot.commit(&hub.repo, &mut push, &main, comment, (&snapshot.base, None))?;
    hub.send(&push).map(|()| (checkin, true, left_out))
}
