//! The process that follows an upstream. At each look it imports new commits, starts agents on
//! labelled issues, and keeps pull requests and their units in step.

mod labels;
mod requests;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ocx2_protocol::NODE_LOGIN;

use super::unattended::reopened;
use super::upstream::check_merge;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::git::forge::Forge;
use crate::git::inward::Import;
use crate::git::program::Git;
use crate::git::remote::Remote;
use crate::git::seen::{self, Seen};
use crate::hub::Hub;
use crate::hub::settings::Settings;

/// After each failure in a row, the wait before the forge is asked again doubles, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(900);

/// What is wrong with following, by the part that it concerns.
type Troubles = BTreeMap<String, Error>;

fn troubles_file(hub: &Hub) -> PathBuf {
    hub.folder.join("trouble-follow.json")
}

/// What keeps the hub from following its upstream, while it tries to.
pub(super) fn troubles(hub: &Hub) -> Vec<Error> {
    let noted = files::read_cached::<Troubles>(&troubles_file(hub));
    noted.filter(|_| hub.upstream_follower().is_there()).unwrap_or_default().into_values().collect()
}

/// When those troubles last changed, in Unix seconds.
pub(super) fn troubled_since(hub: &Hub) -> i64 {
    troubles_file(hub).metadata().map_or(hub.now(), |file| file.mtime())
}

/// Logs a trouble when it begins and when it ends, and not at each try between.
fn note(hub: &Hub, part: &str, now: Option<&Error>) -> Result<()> {
    let mut noted: Troubles = files::read_cached(&troubles_file(hub)).unwrap_or_default();
    match (noted.remove(part), now) {
        (None, None) => return Ok(()),
        // The message may hold a time or a request's id, but the next step names the kind.
        (Some(before), Some(now)) if before.hint == now.hint => return Ok(()),
        (_, Some(now)) => tracing::warn!("{}", now.explained()),
        (Some(_), None) => tracing::warn!("following {part} works again"),
    }
    noted.extend(now.map(|error| (part.to_owned(), error.clone())));
    files::write_cached(&troubles_file(hub), &noted)
}

fn remote_in(hub: &Hub, settings: &Settings) -> Result<Remote> {
    let url = settings.follow.as_deref().ok_or_else(|| {
        Error::bad_input(
            "the hub follows nothing",
            "name a git URL with `ocx2 settings follow=URL`",
        )
    })?;
    Remote::named(url)?.with_secret(hub, NODE_LOGIN, settings.follow_secret.as_deref())
}

/// Imports, unless both sides stand as they did after the last import. Then it costs one
/// `git ls-remote`. Fails for as long as something is left for a person to settle.
pub(crate) fn look_at_git(hub: &Hub, settings: &Settings) -> Result<()> {
    let (remote, folder) = (&remote_in(hub, settings)?, hub.upstream_follower().0);
    // A hold on the hub is a freeze: only a person moves the main branch meanwhile.
    if !hub.holds_on_hub()?.is_empty() {
        return Ok(());
    }
    let git = Git(folder.join("empty.git"));
    let git = if git.0.join("HEAD").exists() { git } else { Git::create(&git.0)? };
    let listed = remote.run(&git, &["ls-remote", "--heads", "--tags"], &[])?;
    if !listed.status.success() {
        return Err(remote.unreachable(&listed));
    }
    let ours = || -> Result<_> { Ok((hub.repo.find_main_tip()?, hub.repo.setting(seen::ROW)?)) };
    let key = |ours: &(Option<String>, Option<String>)| {
        let ours = format!("{ours:?} {:?} {:?}", settings.follow, settings.check);
        ocx2_fossil::hash(&[ours.as_bytes(), &listed.stdout].concat())
    };
    let (path, before) = (folder.join("imported.json"), ours()?);
    let last =
        files::read_cached::<(String, Option<Error>)>(&path).filter(|it| it.0 == key(&before));
    let unsettled = match last {
        Some((_, unsettled)) => unsettled,
        None => {
            let (user, check) = (NODE_LOGIN, &|tree: &_| check_merge(hub, NODE_LOGIN, tree));
            let (branch, on_rewind, progress) = (None, None, &|_: &str| ());
            let imported =
                Import { hub, user, remote, branch, on_rewind, check, progress }.run()?;
            hub.dispatcher().poke();
            let unsettled = imported.unsettled().into_iter().next();
            // Either side may have moved while the import ran. If that cannot be ruled out, the
            // result is not remembered, and the next look imports again.
            let after = ours()?;
            let is_as_listed =
                Seen::of(hub, remote)?.has_all(&String::from_utf8_lossy(&listed.stdout));
            if after == before || (after.0 == before.0 && is_as_listed) {
                files::write_cached(&path, &(key(&after), &unsettled))?;
            }
            unsettled
        }
    };
    unsettled.map_or(Ok(()), Err)
}

/// One issue or pull request that fails holds up no other. The first error is returned.
pub(crate) fn look_at_forge(hub: &Hub, settings: &Settings) -> Result<()> {
    let Some(wanted) = &settings.forge else { return note(hub, labels::EDITED, None) };
    let remote = remote_in(hub, settings)?;
    let Some(forge) = Forge::of(hub, NODE_LOGIN, &remote)? else { return Ok(()) };
    let _one_look = files::lock(&hub.folder.join("forge.lock"))?;
    hub.refresh()?;
    let started = labels::start_agents(hub, wanted, &forge);
    let requests = requests::Requests { hub, settings, wanted, forge: &forge, remote: &remote };
    started.and(requests.tend_all())
}

/// Looks again and again, until the hub follows nothing or another release is accepted.
pub(crate) fn run(mut hub: Hub) -> Result<()> {
    let Some(lock) = hub.upstream_follower().take()?.filter(|_| !hub.has_gone_down()) else {
        return Ok(());
    };
    let (mut pause, mut forge_due) = (Duration::ZERO, Instant::now());
    loop {
        let settings = hub.settings()?;
        let is_outdated = hub.node.program()? != std::env::current_exe()?;
        if settings.follow.is_none() || is_outdated || lock.is_lost() {
            return Ok(());
        }
        let interval = Duration::from_secs(settings.follow_seconds.into());
        note(&hub, "git", look_at_git(&hub, &settings).err().as_ref())?;
        if forge_due <= Instant::now() {
            let failure = look_at_forge(&hub, &settings).err();
            let longer = (pause.max(interval) * 2).min(LONGEST_PAUSE);
            pause = if failure.is_some() { longer } else { Duration::ZERO };
            forge_due = Instant::now() + pause;
            note(&hub, "the forge", failure.as_ref())?;
        }
        // A poke says that the settings have changed, which may have mended the fault.
        if lock.wake.wait(Some(interval))? {
            forge_due = Instant::now();
        }
        hub = reopened(&hub)?;
    }
}
