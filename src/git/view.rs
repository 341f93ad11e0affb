//! The private view of git that a sandbox gets: a `.git` made anew for each command, over the
//! mirror's objects, which it can only read. It has no remote, and the host never reads it back.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::lchown;
use std::path::{Path, PathBuf};

use ocx2_protocol::run::Run;
use ocx2_protocol::values::TREE;
use ocx2_sandbox::{Access, Mount};

use super::held::{self, COMMIT_TAG};
use super::outward::mirror::{Mirror, packed};
use super::outward::refs::{HEADS, Refs, clash, head};
use super::program::{Git, revisions, succeed};
use super::{submodules, trees};
use crate::base::error::{AtPath, Result};
use crate::base::files;
use crate::confine::sandbox::mount;
use crate::hub::Hub;
use crate::hub::origin::Origin;
use crate::workspace::no_links::{self, Folder};

const OBJECTS: &str = "/run/ocx2/git-objects";
const CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n\
    [gc]\n\tauto = 0\n[user]\n\tname = ocx2\n\temail = ocx2@fossil.invalid\n";

/// What gives `tree` a `.git` whose HEAD is the check-in `base`. Only a project that came from
/// git has one, and work goes on without it if it cannot be made.
pub(crate) fn of(hub: &Hub, run: &Run, tree: &Path, base: &str) -> Vec<Mount> {
    make(hub, run, tree, base).unwrap_or_else(|error| {
        tracing::warn!("the sandbox gets no view of git: {}", error.explained());
        Vec::new()
    })
}

fn make(hub: &Hub, run: &Run, tree: &Path, base: &str) -> Result<Vec<Mount>> {
    let imported = "SELECT 1 FROM tag WHERE tagname = ?";
    if hub.repo.value::<bool>(imported, [COMMIT_TAG])?.is_none() {
        return Ok(Vec::new());
    }
    let mirror = Mirror::of(hub)?;
    let Some(commit) = mirror.commit(base) else { return Ok(Vec::new()) };
    let origin = Origin::of(&hub.repo)?;
    let branch = head(&origin, &hub.repo.branch_of(base)?.unwrap_or_default());
    let mut refs = mirror.refs();
    while let Some(other) = clash(&refs, &branch).cloned() {
        refs.remove(&other);
    }
    refs.insert(branch.clone(), commit.clone());
    let mut objects = mirror.git.objects();
    if !run.rivals.is_empty() {
        let main = head(&origin, &hub.base_branch_of(base)?);
        refs.retain(|name, _| !name.starts_with(HEADS) || [&main, &branch].contains(&name));
        objects = only_reachable(&mirror, &refs, &tree.with_extension("objects"))?;
    }

    let view = tree.with_extension("git");
    no_links::remove(&view).at(&view)?;
    let folders = ["", "refs", "objects", "objects/info"];
    folders.iter().try_for_each(|name| fs::create_dir(view.join(name))).at(&view)?;
    let texts = [
        ("HEAD", format!("ref: {branch}\n")),
        ("config", CONFIG.into()),
        ("packed-refs", packed(&refs)),
        ("objects/info/alternates", format!("{OBJECTS}\n")),
    ];
    texts.iter().try_for_each(|(name, text)| fs::write(view.join(name), text)).at(&view)?;
    if write_index(&mirror, &commit, &view)? {
        // The submodules are already in place, so a build's `git submodule update` has nothing to do.
        for name in submodules::names(&mirror.git, &commit).values() {
            let mut set = mirror.git.command(&["config", "--file"]);
            set.arg(view.join("config")).args([&format!("submodule.{name}.update"), "none"]);
            succeed(&mut set, b"")?;
        }
    }
    if let Some((uid, gid)) = ocx2_sandbox::host_owner() {
        let mut names = folders.into_iter().chain(texts.iter().map(|it| it.0)).chain(["index"]);
        names.try_for_each(|name| lchown(view.join(name), Some(uid), Some(gid))).at(&view)?;
    }
    // The mount point is made here, since bwrap would follow a link left in its place.
    Folder::make(tree).and_then(|tree| tree.descend(Path::new(".git"), true)).at(tree)?;
    Ok(vec![
        mount(view, Path::new(TREE).join(".git"), Access::ReadWrite),
        mount(objects, OBJECTS, Access::ReadOnly),
    ])
}

/// For one of several tries: a store with just what these refs lead to, since git can list objects
/// that no ref names. Only what is new since the last command is packed.
fn only_reachable(mirror: &Mirror, refs: &Refs, folder: &Path) -> Result<PathBuf> {
    let (store, note) = (Git(folder.into()), folder.join("packed.json"));
    let wanted = BTreeSet::from_iter(refs.values().cloned());
    let packed: BTreeSet<String> = files::read_cached(&note).unwrap_or_default();
    if packed.is_empty() {
        Git::create(folder)?;
    }
    if !wanted.is_subset(&packed) {
        let mut pack = mirror.git.command(&["pack-objects", "-q", "--revs", "--non-empty"]);
        files::remove(&note)?;
        succeed(pack.arg(store.objects().join("pack/pack")), &revisions(&wanted, &packed))?;
        files::write_cached(&note, &(&wanted | &packed))?;
    }
    Ok(store.objects())
}

/// Writes git's index. The paths that Fossil cannot hold are not in the tree, so git is told to
/// skip them and not show them as deleted. Says whether there are any.
fn write_index(mirror: &Mirror, commit: &str, view: &Path) -> Result<bool> {
    let git = |arguments: &[&str], input: &[u8]| {
        let mut command = mirror.git.command(arguments);
        command.current_dir(view).env("GIT_WORK_TREE", view);
        succeed(command.env("GIT_INDEX_FILE", view.join("index")), input)
    };
    git(&["read-tree", commit], b"")?;
    let mut absent = Vec::new();
    for (path, entry) in trees::list(&mirror.git, commit, &[])? {
        if held::name(&path, entry.mode).is_err() {
            absent.extend(path.into_iter().chain([0]));
        }
    }
    if !absent.is_empty() {
        git(&["update-index", "--skip-worktree", "-z", "--stdin"], &absent)?;
    }
    Ok(!absent.is_empty())
}
