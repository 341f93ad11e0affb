//! The systemd user unit that brings a hub's processes back after a reboot.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::base::error::{AtPath, Error, Result};
use crate::base::files;
use crate::hub::Hub;

const WANTED_BY: &str = "default.target";

/// The unit, and the link that enables it.
fn paths(hub_folder: &Path) -> Result<[PathBuf; 2]> {
    let named = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let config = named.or_else(|| Some(env::home_dir()?.join(".config")));
    let config = config.ok_or_else(|| {
        Error::unavailable("this account has no home folder", "set XDG_CONFIG_HOME")
    })?;
    // The name comes from the folder's whole path, since two nodes of one account may work on the
    // same hub.
    let id = ocx2_fossil::hash(hub_folder.as_os_str().as_encoded_bytes());
    let (folder, name) = (config.join("systemd/user"), format!("ocx2-{id:.8}.service"));
    Ok([folder.join(&name), folder.join(format!("{WANTED_BY}.wants")).join(name)])
}

/// Writes the unit and enables it, as `systemctl enable` would. No systemd need be running.
pub(crate) fn enable(hub: &Hub, user: &str, port: Option<u16>) -> Result<PathBuf> {
    let [unit, link] = paths(&hub.folder)?;
    files::write(&unit, text(hub, user, port)?.as_bytes())?;
    files::make_folder(link.parent().unwrap_or(&link))?;
    files::remove(&link)?;
    std::os::unix::fs::symlink(&unit, &link).at(&link).map(|()| unit)
}

pub(crate) fn remove(hub_folder: &Path) -> Result<()> {
    // An account with no home folder has no unit.
    paths(hub_folder).iter().flatten().try_for_each(|path| files::remove(path))
}

pub(crate) fn next_step(unit: &Path) -> String {
    let name = unit.file_name().unwrap_or_default().display();
    format!(
        "systemctl --user daemon-reload && systemctl --user restart {name} && loginctl enable-linger"
    )
}

/// The text of the systemd unit. Each command is a script, which finds the accepted release and
/// sets the node's environment.
fn text(hub: &Hub, user: &str, port: Option<u16>) -> Result<String> {
    let (repository, port) =
        (hub.repo.path().to_string_lossy(), port.map(|it| format!("--port={it}")));
    let hub_and_user = ["-R", &repository, "--user", user];
    let up = ["up", "--foreground", port.as_deref().unwrap_or("--no-server")];
    let up = hub.write_script("service-up", &[&up[..], &hub_and_user].concat())?;
    let down = hub.write_script("service-down", &[&["down"], &hub_and_user[..]].concat())?;
    Ok(format!(
        "# Written by `ocx2 up --systemd`.\n\
         [Unit]\n\
         Description=ocx2 node {}\n\
         \n\
         [Service]\n\
         ExecStart=/bin/sh {}\n\
         ExecStop=/bin/sh {}\n\
         Restart=on-failure\n\
         RestartSec=5\n\
         # Lets ocx2 hold each turn's limits with cgroups.\n\
         Delegate=yes\n\
         # A turn that exceeds its memory limit must not end the others.\n\
         OOMPolicy=continue\n\
         \n\
         [Install]\n\
         WantedBy={WANTED_BY}\n",
        hub.node.name(),
        word(up.as_os_str()),
        word(down.as_os_str()),
    ))
}

/// One argument of a unit's command line, in which `%` and `$` mean something too.
fn word(text: &OsStr) -> String {
    let escaped = text.as_encoded_bytes().iter().map(|&byte| match byte {
        b'%' => "%%".into(),
        b'$' => "$$".into(),
        b' '..=b'~' if !b"\\\"".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
