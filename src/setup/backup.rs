//! A backup: the hub's file, and what the node could not make again from it, in one sealed file.
//!
//! Under the seal stand one line of JSON with the node's files, and then the repository.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Component, Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use ocx2_fossil::Repository;
use tempfile::NamedTempFile;
use zeroize::Zeroizing;

use crate::base::error::{AtPath, Error, Result};
use crate::base::{files, sql};
use crate::hub::Hub;
use crate::node::Node;
use crate::secrets::passphrase;

const NODE_KEY: &str = "node.key";
const POLICY: &str = "policy.json";
/// What is kept of the node's folder, beside the vault.
const OF_NODE: [&str; 3] = [NODE_KEY, POLICY, "runners"];
/// What is kept of the node's folder for the hub. The rest is caches, workspaces and processes.
const OF_HUB: [&str; 4] = ["root.key", "next-root.key", "works-for.json", "logins"];

/// Each file's content in base64, by its path in the node's folder. A folder has no content.
type NodeFiles = BTreeMap<PathBuf, Option<String>>;

/// Adds a file, or a folder's files. Links are passed over, since a sign-in's program writes here.
fn gather(top: &Path, path: &Path, found: &mut NodeFiles) -> Result<()> {
    match path.symlink_metadata() {
        Ok(it) if it.is_dir() => {
            // A login is in the node's care if it has a folder, even an empty one.
            found.insert(path.strip_prefix(top).unwrap_or(path).into(), None);
            fs::read_dir(path).at(path)?.try_for_each(|entry| gather(top, &entry?.path(), found))
        }
        Ok(it) if it.is_file() => add(top, path, found),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error).at(path),
        _ => Ok(()),
    }
}

fn add(top: &Path, path: &Path, found: &mut NodeFiles) -> Result<()> {
    let name = path.strip_prefix(top).unwrap_or(path);
    if let Some(bytes) = files::read(path)? {
        found.insert(name.into(), Some(BASE64_STANDARD.encode(bytes)));
    }
    Ok(())
}

fn node_files(hub: &Hub) -> Result<NodeFiles> {
    let (top, mut found) = (&hub.node.folder, NodeFiles::new());
    let named = OF_NODE.iter().map(|name| top.join(name));
    for path in named.chain(OF_HUB.iter().map(|name| hub.folder.join(name))) {
        // These links are the owner's own, and the backup must hold what they lead to.
        match path.is_file() {
            true => add(top, &path, &mut found)?,
            false => gather(top, &path.join(""), &mut found)?,
        }
    }
    let secrets = hub.node.vault().secrets_path();
    if secrets.exists() {
        // The vault is locked, so that no rotation comes between reading the secrets and reading
        // their key.
        let _lock = files::lock(&secrets.with_file_name("lock"))?;
        for name in ["secrets.json", "master.key", "uses.jsonl"] {
            add(top, &secrets.with_file_name(name), &mut found)?;
        }
    }
    Ok(found)
}

/// A private file beside `path`, which can take its place in one step.
fn beside(path: &Path) -> Result<NamedTempFile> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    files::make_folder(folder)?;
    NamedTempFile::new_in(folder).at(folder)
}

/// Writes a backup, and gives its size. An older one at `path` stays until this one is whole.
pub(crate) fn write(hub: &Hub, path: &Path, passphrase: &str) -> Result<u64> {
    let mut sealed = beside(path)?;
    // The unsealed copy stays on the hub's own disk.
    let copy = beside(hub.repo.path())?;
    sql::copy(hub.repo.path(), copy.path())?;
    // The node's files are read after the copy is made, so that they hold every key that it names.
    let line = Zeroizing::new(serde_json::to_string(&node_files(hub)?)? + "\n");
    passphrase::seal(passphrase, line.as_bytes().chain(copy.reopen()?), &mut sealed)?;
    sealed.as_file().sync_all().at(path)?;
    Ok(sealed.persist(path).map_err(|failure| failure.error).at(path)?.metadata()?.len())
}

/// Puts the hub at `repository`, and gives the node the files that it lacks. Nothing is written
/// over, so the result names the node's files that differ from the backup's and were kept.
pub(crate) fn restore(
    node: &Node,
    backup: File,
    repository: &Path,
    passphrase: &str,
) -> Result<Vec<PathBuf>> {
    let mut copy = beside(repository)?;
    let mut plain = tempfile::tempfile_in(copy.path().parent().unwrap_or(Path::new(".")))?;
    passphrase::unseal(passphrase, backup, &mut plain)?;
    plain.rewind()?;
    let (mut plain, mut line) = (BufReader::new(plain), Zeroizing::new(String::new()));
    plain.read_line(&mut line)?;
    let (mut folders, mut missing, mut kept) = (Vec::new(), Vec::new(), Vec::new());
    // Opening an empty folder has given it a policy with a new name, which no run would name.
    let is_new = !node.folder.join(NODE_KEY).exists();
    let damaged = || Error::bad_input("the backup is damaged", "use another");
    for (name, content) in serde_json::from_str::<NodeFiles>(&line)? {
        if !name.components().all(|it| matches!(it, Component::Normal(_))) {
            return Err(damaged());
        }
        let path = node.folder.join(&name);
        let Some(content) = content else {
            folders.push(path);
            continue;
        };
        let bytes = BASE64_STANDARD.decode(content).map_err(|_| damaged())?;
        match files::read(&path)?.filter(|_| !(is_new && name == Path::new(POLICY))) {
            None => missing.push((path, bytes)),
            Some(own) if own == bytes => {}
            Some(_) if name == Path::new(NODE_KEY) => {
                return Err(Error::refused(
                    format!("{} holds another node than the backup's", node.folder.display()),
                    "set OCX2_HOME to an empty folder, and restore again",
                ));
            }
            Some(_) => kept.push(path),
        }
    }
    io::copy(&mut plain, &mut copy).and_then(|_| copy.as_file().sync_all()).at(repository)?;
    let folder = node.hub_folder(&Repository::open(copy.path())?.project_code()?);
    if node.processes().iter().any(|process| process.0.starts_with(&folder)) {
        let hint = "end them with `ocx2 down`, and restore again";
        return Err(Error::refused("this node still runs processes for that hub", hint));
    }
    folders.iter().try_for_each(|path| files::make_folder(path))?;
    // The key goes last, so that a restore which is cut off can be run again.
    missing.sort_by_key(|(path, _)| path.ends_with(NODE_KEY));
    missing.iter().try_for_each(|(path, bytes)| files::write(path, bytes))?;
    // SQLite would apply the log of an earlier file at this path to the new one.
    super::with_logs(repository)[1..].iter().try_for_each(|log| files::remove(log))?;
    copy.persist_noclobber(repository).map_err(|failure| failure.error).at(repository)?;
    // The new path is stored. Otherwise a hub that has a mirror's address would pass for a clone.
    let path = repository.canonicalize()?;
    ocx2_fossil::program::set_setting(&path, Repository::HUB_PATH, path.to_str())?;
    Ok(kept)
}
