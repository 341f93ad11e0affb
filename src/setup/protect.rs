//! What keeps a hub safe under any server: its file's mode, and its pages' content policy.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ocx2_fossil::program;

use super::journal::Journal;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::hub::Hub;

const POLICY_SETTING: &str = "default-csp";

/// Fossil serves an agent's files from the hub's own origin. So a script needs the page's nonce,
/// which no file can know, and nothing is loaded from or sent to another host.
pub(crate) const CONTENT_POLICY: &str = "default-src 'self' data:; script-src 'nonce-$nonce'; \
    style-src 'self' 'unsafe-inline'; worker-src 'self'; form-action 'self'; base-uri 'self'";

const OTHERS: u32 = 0o007;
const OWNER: u32 = 0o700;

/// Makes the hub safe to serve, and lists what that changed. `init --undo` puts it back.
pub(crate) fn protect(hub: &Hub, journal: &mut Journal) -> Result<Vec<String>> {
    let mut changed = Vec::new();
    if close_to_others(hub, journal)? {
        changed.push("let only its owner read the file, which holds every login's secret".into());
    }
    // It is set once, so that an admin can still change it for a server of their own.
    if !journal.has_set_policy {
        let policy = tightened(&hub.repo.setting(POLICY_SETTING)?.unwrap_or_default());
        journal.keep(hub, POLICY_SETTING)?;
        program::set_setting(hub.repo.path(), POLICY_SETTING, Some(&policy))?;
        journal.has_set_policy = true;
        journal.save(hub)?;
        changed.push(format!(
            "set `{POLICY_SETTING}`, so that committed files run no script and load nothing remote"
        ));
    }
    Ok(changed)
}

/// Protects a hub that an earlier release set up, or whose file has been opened to others since.
pub(crate) fn protect_again(hub: &Hub) -> Result<Vec<String>> {
    let _one_init = files::lock(&hub.folder.join("init.lock"))?;
    protect(hub, &mut Journal::read_or_begin(hub)?)
}

/// Our policy, followed by the hub's own directives that cannot loosen it.
fn tightened(policy: &str) -> String {
    let is_kept = |directive: &&str| {
        let name = directive.split_whitespace().next().unwrap_or_default().to_lowercase();
        !name.is_empty() && !name.contains("-src") && !["form-action", "base-uri"].contains(&&*name)
    };
    let kept = policy.split([';', ',']).map(str::trim).filter(is_kept);
    [CONTENT_POLICY].into_iter().chain(kept).collect::<Vec<_>>().join("; ")
}

/// The repository's file, and those of SQLite's that lie beside it at the moment.
fn files_of(repository: &Path) -> impl Iterator<Item = (PathBuf, u32)> {
    super::with_logs(repository).into_iter().filter_map(|path| {
        let mode = path.metadata().ok()?.permissions().mode() & 0o777;
        Some((path, mode))
    })
}

/// Takes away other accounts' rights to the hub's files. A file that is already closed to others
/// keeps its group's rights, since someone chose them.
fn close_to_others(hub: &Hub, journal: &mut Journal) -> Result<bool> {
    let open: Vec<_> = files_of(hub.repo.path()).filter(|(_, mode)| mode & OTHERS != 0).collect();
    for (path, mode) in &open {
        if path == hub.repo.path() {
            journal.mode.get_or_insert(*mode);
            journal.save(hub)?;
        }
        set_mode(path, mode & OWNER)?;
    }
    Ok(!open.is_empty())
}

/// Gives the repository the mode that it had before, and says whether that changed anything.
pub(super) fn restore_mode(repository: &Path, before: u32) -> Result<bool> {
    let changed: Vec<_> = files_of(repository).filter(|(_, mode)| *mode != before).collect();
    changed.iter().try_for_each(|(path, _)| set_mode(path, before))?;
    Ok(!changed.is_empty())
}

fn set_mode(path: &Path, mode: u32) -> Result<()> {
    std::fs::set_permissions(path, Permissions::from_mode(mode)).map_err(|error| {
        Error::refused(
            format!("cannot change who may read {}: {error}", path.display()),
            "have its owner close it to other accounts with `chmod o=`, then try again",
        )
    })
}
