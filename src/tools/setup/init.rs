//! The tool `init`, which makes a hub.

use std::path::PathBuf;

use ocx2_fossil::{Repository, program};
use ocx2_protocol::NODE_LOGIN;

use super::{hook, up};
use crate::base::files;
use crate::git::clone::upstream_of;
use crate::git::inward::{Import, Imported, LeftOut};
use crate::git::remote::{self, Remote};
use crate::hub::keyring::PAGE;
use crate::hub::origin::Origin;
use crate::hub::settings::Settings;
use crate::node::spawn::shell_word;
use crate::node::{Node, known};
use crate::review::upstream::check_merge;
use crate::setup::journal::{self, Journal, NEW_HUB_SETTINGS, Unshown};
use crate::setup::protect::protect;
use crate::setup::{folder, install, strays, with_logs};
use crate::template::project::Advice;
use crate::tools::common::imported::{describe, describe_left_out};
use crate::tools::common::prelude::*;

/// Makes a hub, the Fossil repository that agents work on, or prepares an existing repository.
///
/// It lists what it changed. Running it again is safe, and finishes an `init` that was cut off.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Init {
    /// The project: a git repository's path or URL, whose history is imported, or a plain folder.
    pub from: Option<String>,
    /// The shell line that must pass before an agent's work is committed.
    pub check: Option<String>,
    /// Git's main branch, which becomes trunk. Default: `main` or `master`, or a server's HEAD.
    pub branch: Option<String>,
    /// A node on this host whose folder is lost. This node takes over its units, and replaces a lost root key.
    #[serde(default)]
    pub replace_node: Vec<String>,
    /// End this node's work on the hub, and put back all that `init` changed. Artifacts stay.
    #[serde(default)]
    pub undo: bool,
}

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Made {
    pub repository: PathBuf,
    pub user: String,
    /// The new setup login's password. It is shown only now.
    pub password: Option<String>,
    pub checkin: Option<String>,
    pub check: Option<String>,
    /// The public half of the root key, which vouches for nodes' keys.
    pub key: Option<String>,
    /// The folder that a Fossil server of your own takes as its `--extroot`.
    pub extroot: Option<PathBuf>,
    /// What this run changed in the repository.
    pub changed: Vec<String>,
    /// What came from git.
    pub imported: Option<Imported>,
    /// The git repository that the setting `follow` could name.
    #[serde(skip_serializing_if = "Option::is_none")]
    could_follow: Option<String>,
    /// What the hub's files lack of the project.
    pub left_out: Vec<LeftOut>,
    /// If the folder of the hub's node seems lost: what happened, and the way back.
    #[serde(skip_serializing_if = "Option::is_none")]
    lost_node: Option<String>,
    #[serde(flatten)]
    pub advice: Advice,
}

enum Project {
    Folder(PathBuf),
    Git(Remote),
}

impl Project {
    fn named(name: &str) -> Result<Self> {
        let remote = Remote::named(name)?;
        match remote.path() {
            Some(path) if !path.exists() => Err(Error::bad_input(
                format!("`{name}` is neither a folder nor a git repository"),
                "name your project's folder or git URL with `--from`",
            )),
            Some(path) if path.is_dir() && (!remote::is_repository(path) || remote.is_unborn()) => {
                Ok(Self::Folder(path.into()))
            }
            _ => Ok(Self::Git(remote)),
        }
    }

    fn name(&self) -> Option<String> {
        let place = match self {
            Self::Folder(path) => path.clone(),
            Self::Git(remote) => remote.shown().trim_end_matches(".git").into(),
        };
        Some(place.file_name()?.to_string_lossy().into())
    }
}

impl Tool for Init {
    const SPEC: Spec =
        Spec::new("init", HelpGroup::SetUp, Need::Nothing, Effect::Writes).on_first_page();
    type Output = Made;

    fn run(self, call: &Call) -> Result<Made> {
        if self.undo {
            return self.undo(call);
        }
        let path = call.repository_path(&Node::open()?)?;
        let project = self.from.as_deref().map(Project::named).transpose()?;
        if self.check.as_ref().is_some_and(|check| check.trim().is_empty()) {
            let hint = "name your test command";
            return Err(Error::bad_input("`--check` is empty, so it cannot fail", hint));
        }
        if self.branch.is_some() && !matches!(project, Some(Project::Git(_))) {
            let hint = "name a git repository with `--from`, or leave it out";
            return Err(Error::bad_input("`--branch` names a branch in git", hint));
        }
        if path.exists() {
            return self.ready(call, project.as_ref(), None);
        }
        let named = |variable| std::env::var(variable).ok().filter(|name| !name.is_empty());
        let user = call.user.clone();
        let user = user.or_else(|| ["FOSSIL_USER", "USER", "LOGNAME"].into_iter().find_map(named));
        let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into();
        let name = project.as_ref().and_then(Project::name).unwrap_or_else(stem);
        let password =
            program::create_repository(&path, user.as_deref().unwrap_or("admin"), &name)?;
        let made = program::use_wal(&path)
            .map_err(Error::from)
            .and_then(|()| self.ready(call, project.as_ref(), Some(password)));
        if made.is_err() {
            call.hub().map_or(Ok(()), |hub| files::remove(&hub.folder))?;
            with_logs(&path).iter().try_for_each(|file| files::remove(file))?;
        }
        made
    }

    fn show(made: &Made) -> Option<String> {
        let repository = made.repository.display();
        let mut text = match made.changed.len() {
            0 if made.lost_node.is_some() => String::new(),
            0 => format!("Nothing had to change in {repository}.\n"),
            _ => format!("In {repository}:\n"),
        };
        text.extend(made.changed.iter().map(|change| format!("  {change}\n")));
        text.extend(made.lost_node.iter().map(|way_back| format!("{way_back}\n")));
        text.extend(made.imported.iter().map(describe));
        text += &describe_left_out(&made.left_out);
        text += &made.advice.describe(&made.repository);
        if let Some(url) = &made.could_follow {
            let line = format!("ocx2 settings follow={}", shell_word(url));
            text += &format!("To bring in your team's new commits by itself: `{line}`.\n");
        }
        if let Made { user, password: Some(password), .. } = made {
            text += &format!(
                "Your login is {user}, with the password {password}. It is shown only now.\n"
            );
        }
        if let Some(extroot) = made.extroot.as_ref().map(|it| it.display()) {
            text += &format!(
                "Next: `ocx2 up`. A Fossil server of your own needs `--extroot {extroot}`.\n"
            );
        }
        Some(text)
    }

    fn failure(made: &Made) -> Option<Kind> {
        made.imported.as_ref().filter(|it| !it.unsettled().is_empty()).map(|_| Kind::Failed)
    }
}

impl Init {
    /// `password` is that of a repository that has just been made.
    fn ready(
        &self,
        call: &Call,
        project: Option<&Project>,
        password: Option<String>,
    ) -> Result<Made> {
        let (hub, user) = (call.hub()?, call.user()?);
        hub.require_own_file()?;
        call.require_need(Need::Admin)?;
        let _one_init = files::lock(&hub.folder.join("init.lock"))?;
        known::list(&hub.folder, hub.repo.path())?;
        let mut made = Made { repository: hub.repo.path().into(), user, ..Made::default() };
        let mut journal = Journal::read_or_begin(hub)?;
        if password.is_some() {
            journal.unshown = Some(Unshown::of(hub, &made.user)?);
            for (name, value) in NEW_HUB_SETTINGS {
                journal.keep(hub, name)?;
                program::set_setting(hub.repo.path(), name, Some(value))?;
            }
            made.changed.push("made the repository".into());
        }
        // The project is brought in first, so that one which is refused leaves an existing
        // repository as it was.
        self.bring_in(call, project, &mut made)?;
        journal.save(hub)?;
        self.equip(call, &mut journal, &mut made)?;
        self.mend_lost_node(hub, &mut made)?;
        made.advice = Advice::of(hub)?;
        if let Some(unshown) = journal.unshown.take() {
            made.password = password.map_or_else(|| unshown.replace(hub), |it| Ok(Some(it)))?;
        }
        journal.save(hub).map(|()| made)
    }

    fn bring_in(&self, call: &Call, project: Option<&Project>, made: &mut Made) -> Result<()> {
        let (hub, user) = (call.hub()?, &made.user);
        match project {
            None => {}
            Some(Project::Folder(path)) => {
                let (checkin, is_new, left_out) = folder::commit(hub, user, path)?;
                made.changed.extend(
                    is_new.then(|| format!("checked the folder in as {}", short(&checkin))),
                );
                (made.checkin, made.left_out) = (Some(checkin), left_out);
            }
            Some(Project::Git(remote)) => {
                let (branch, progress) =
                    (self.branch.as_deref(), &|line: &str| call.progress(line));
                let check = &|tree: &_| check_merge(hub, user, tree);
                let mut imported =
                    Import { hub, user, remote, branch, on_rewind: None, check, progress }.run()?;
                let has_news = !imported.branches.is_empty() || imported.tags > 0;
                made.changed.extend(has_news.then(|| format!("imported {}", remote.shown())));
                made.checkin = hub.repo.find_main_tip()?;
                made.left_out = std::mem::take(&mut imported.left_out);
                made.imported = Some(imported);
                if hub.settings()?.follow.is_none() {
                    made.could_follow = upstream_of(remote, &Origin::of(&hub.repo)?.branch);
                }
            }
        }
        Ok(())
    }

    fn equip(&self, call: &Call, journal: &mut Journal, made: &mut Made) -> Result<()> {
        let hub = call.hub()?;
        made.changed.extend(protect(hub, journal)?);
        let mut note =
            |has_changed: bool, what: &str| made.changed.extend(has_changed.then(|| what.into()));
        note(!journal::is_wal(hub)?, "turned the write-ahead log on, so that readers never wait");
        program::use_wal(hub.repo.path())?;
        note(
            Journal::admit_node(hub)?,
            &format!("made the login `{NODE_LOGIN}`, which may check in"),
        );
        let mut settings = hub.settings()?;
        journal.keep(hub, "ocx2-settings")?;
        if self.check.is_some() && self.check != settings.check {
            let check = self.check.clone();
            settings = hub.change_settings(|now| Ok(Settings { check, ..now.clone() }))?;
            note(true, "saved the check in the setting `ocx2-settings`");
        }
        let path = hub.repo.path().to_string_lossy();
        if hub.repo.setting(Repository::HUB_PATH)?.as_deref() != Some(&path) {
            journal.keep(hub, Repository::HUB_PATH)?;
            program::set_setting(hub.repo.path(), Repository::HUB_PATH, Some(&path))?;
            note(true, "noted its path, so that it stays the hub when it syncs with a mirror");
        }
        note(install::add_menu_item(hub)?, "added Agents to the menu");
        let statements = || hub.wiki_versions(PAGE).map(|it| it.len());
        let (before, key) = (statements()?, hub.establish_root()?);
        note(statements()? > before, "vouched for this node's key on the wiki page `ocx2-keys`");
        (made.key, made.check) = (Some(key), settings.check);
        made.extroot = Some(install::write_extensions(hub, &call.table.extensions())?);
        Ok(())
    }

    fn mend_lost_node(&self, hub: &Hub, made: &mut Made) -> Result<()> {
        let ended = strays::end_homeless(&hub.node.folder, hub.repo.path(), &hub.folder);
        if ended > 0 {
            made.changed.push(format!("ended the processes whose folder was deleted: {ended}"));
        }
        for lost in &self.replace_node {
            made.changed.extend(hub.replace_node(lost)?);
            made.key = hub.keyring(None)?.root;
        }
        made.lost_node = hub.way_back()?;
        Ok(())
    }

    fn undo(&self, call: &Call) -> Result<Made> {
        if !self.replace_node.is_empty()
            || self.from.is_some()
            || self.check.is_some()
            || self.branch.is_some()
        {
            return Err(Error::bad_input("`--undo` takes no other option", "give it alone"));
        }
        let mut made = Made::default();
        let journal = {
            // A call of its own closes its handle on the file before the journal mode changes.
            let call =
                Call::new(call.table, call.surface, call.repository.clone(), call.user.clone());
            let hub = call.hub()?;
            hub.require_own_file()?;
            call.require_need(Need::Admin)?;
            (made.repository, made.user) = (hub.repo.path().into(), call.user()?);
            let Some(journal) = Journal::read(hub)? else { return Ok(made) };
            if install::is_hooked(hub)? {
                hook::Unhook {}.run(&call)?;
                made.changed.push("removed ocx2's hook".into());
            }
            up::Down { systemd: true }.run(&call)?;
            files::remove(&hub.extension_folder())?;
            files::make_folder(&hub.extension_folder())?;
            made.changed
                .extend(install::remove_menu_item(hub)?.then(|| "took Agents off the menu".into()));
            made.changed.extend(journal.restore(hub)?);
            known::unlist(&hub.folder)?;
            journal
        };
        made.changed.extend(journal.end(call.open_hub()?)?);
        Ok(made)
    }
}
