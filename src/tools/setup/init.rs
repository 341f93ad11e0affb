use std::path::{Path, PathBuf};

use ocx2_fossil::program;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::hub::Hub;
use crate::hub::parcel::Parcel;
use crate::node::Node;
use crate::protocol::NODE_LOGIN;
use crate::tools::{Call, Effect, Job, Need, Spec, Tool};
use crate::trust::keys::Key;
use crate::workspace::snapshot::Snapshot;
use crate::workspace::tree::Tree;

/// Makes a hub, or readies an existing repository to be one.
#[derive(Deserialize, JsonSchema)]
pub struct Init {
    /// A folder whose files become the first check-in.
    pub from: Option<String>,
    /// The shell line that must pass before an agent's work is committed.
    pub check: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Made {
    pub repository: PathBuf,
    pub user: String,
    /// The new setup login's password. It is shown only now.
    pub password: Option<String>,
    pub checkin: Option<String>,
    pub check: Option<String>,
    /// The public half of the root key, which vouches for nodes' keys.
    pub key: String,
}

impl Tool for Init {
    const SPEC: Spec = Spec::new("init", Job::SetUp, Need::Nothing, Effect::Writes);
    type Output = Made;

    fn run(self, call: &Call) -> Result<Made> {
        let path = call.repository_path(&Node::open()?)?;
        let from = self.from.as_ref().map(|from| {
            let found = Path::new(from).canonicalize().ok().filter(|folder| folder.is_dir());
            found.ok_or_else(|| {
                Error::bad_input(
                    format!("`{from}` is no folder"),
                    "name your project's folder with `--from`",
                )
            })
        });
        let from = from.transpose()?;
        if self.check.as_ref().is_some_and(|check| check.trim().is_empty()) {
            return Err(Error::bad_input(
                "`--check` is empty, so it cannot fail",
                "name your test command",
            ));
        }
        if path.exists() {
            return self.ready(call, from.as_deref());
        }
        let named = |variable| std::env::var(variable).ok().filter(|name| !name.is_empty());
        let user = call
            .user
            .clone()
            .or_else(|| ["FOSSIL_USER", "USER", "LOGNAME"].into_iter().find_map(named));
        let name = from
            .as_ref()
            .and_then(|from| from.file_name())
            .or(path.file_stem())
            .unwrap_or_default();
        let password = program::create_repository(
            &path,
            user.as_deref().unwrap_or("admin"),
            &name.to_string_lossy(),
        )?;
        let made = program::use_wal(&path)
            .map_err(Error::from)
            .and_then(|()| self.ready(call, from.as_deref()));
        if made.is_err() {
            beside(&path.to_string_lossy()).try_for_each(|file| files::remove(Path::new(&file)))?;
        }
        Ok(Made { password: Some(password), ..made? })
    }
}

/// A repository's file and SQLite's own beside it.
fn beside(path: &str) -> impl Iterator<Item = String> {
    ["", "-wal", "-shm", "-journal"].into_iter().map(move |suffix| format!("{path}{suffix}"))
}

impl Init {
    fn ready(&self, call: &Call, from: Option<&Path>) -> Result<Made> {
        let (hub, user) = (call.hub()?, call.user()?);
        hub.require_senders()?;
        call.require_need(Need::Admin)?;
        program::use_wal(hub.repo.path())?;
        let checkin = from.map(|from| commit_folder(hub, &user, from)).transpose()?;
        hub.care_for(NODE_LOGIN)?;
        let mut settings = hub.settings()?;
        settings.check = self.check.clone().or(settings.check);
        hub.save_settings(&settings)?;
        let key = Key::load_or_make(&hub.folder.join("root.key"))?.public();
        Ok(Made {
            repository: hub.repo.path().into(),
            user,
            password: None,
            checkin,
            check: settings.check,
            key,
        })
    }
}

fn commit_folder(hub: &Hub, user: &str, folder: &Path) -> Result<String> {
    let main = hub.repo.main_branch()?;
    let tip = hub.repo.resolve_checkin(&main)?;
    let node = hub.node.folder.canonicalize().at(&hub.node.folder)?;
    let inside = [hub.repo.path(), &node]
        .into_iter()
        .filter_map(|path| path.strip_prefix(folder).ok()?.to_str());
    let mut tree = Tree::borrow(folder, inside.flat_map(beside).collect())?;
    let snapshot = Snapshot::take(&hub.repo, &mut tree, &tip)?;
    if snapshot.changed().is_empty() {
        return Ok(tip);
    }
    if !snapshot.base_files.is_empty() {
        return Err(Error::refused(
            "the repository already holds a project",
            "leave out `--from`, or name a new file with `-R`",
        ));
    }
    let mut parcel = Parcel::from(user);
    let checkin = snapshot.commit(
        &hub.repo,
        &mut parcel,
        &main,
        "The project as it was brought in.",
        None,
    )?;
    hub.send(&parcel).map(|()| checkin)
}
