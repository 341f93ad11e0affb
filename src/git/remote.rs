//! A git repository of the user's: a path or a URL, and how to be let in.

use std::path::Path;
use std::process::{Command, Output};

use zeroize::Zeroizing;

use super::outward::refs::Refs;
use super::program::{self, Git};
use crate::error::{AtPath, Error, Result};
use crate::hub::Hub;
use crate::trust::vault::Use;

/// Takes the place of the user's own helpers, so that none of them stores the secret.
const CREDENTIAL_HELPER: &str = r#"credential.helper=!f() { printf 'username=%s\npassword=%s\n' "$OCX2_GIT_USER" "$OCX2_GIT_PASSWORD"; }; f"#;

pub struct Remote {
    /// A URL, or an absolute path.
    place: String,
    secret: Option<Zeroizing<String>>,
}

/// Whether git would read this as a URL, `host:path` among them.
pub fn is_url(name: &str) -> bool {
    name.split('/').next().is_some_and(|start| start.contains(':')) && !Path::new(name).exists()
}

pub fn is_repository(folder: &Path) -> bool {
    folder.join(".git").exists()
        || (folder.join("HEAD").is_file() && folder.join("objects").is_dir())
}

impl Remote {
    pub fn named(name: &str) -> Result<Self> {
        if name.trim().is_empty() || (name.starts_with('-') && is_url(name)) {
            let hint = "name a git repository's path or URL";
            return Err(Error::bad_input(format!("`{name}` is no path or URL"), hint));
        }
        let place = match is_url(name) {
            true => name.into(),
            false => {
                let path = Path::new(name).canonicalize().or_else(|_| std::path::absolute(name));
                path.at(name)?.to_string_lossy().into_owned()
            }
        };
        Ok(Self { place, secret: None })
    }

    /// Signs in with a secret from the vault: a token, or `NAME:PASSWORD`.
    pub fn with_secret(self, hub: &Hub, login: &str, name: Option<&str>) -> Result<Self> {
        let purpose = Use { login, purpose: "git", ..Use::default() };
        let secret = name.map(|name| hub.node.vault().get(name, &purpose)).transpose()?;
        Ok(Self { secret, ..self })
    }

    pub fn path(&self) -> Option<&Path> {
        Some(Path::new(&self.place)).filter(|path| path.is_absolute())
    }

    /// Its name without a web URL's credentials, fit to be shown or stored.
    pub fn shown(&self) -> String {
        let Some((scheme, rest)) = self.place.split_once("://") else { return self.place.clone() };
        let host_end = rest.find('/').unwrap_or(rest.len());
        match rest[..host_end].rfind('@') {
            Some(at) if !scheme.contains("ssh") => format!("{scheme}://{}", &rest[at + 1..]),
            _ => self.place.clone(),
        }
    }

    /// Runs `git ARGUMENTS -- PLACE REFSPECS` in one of the node's repositories.
    pub fn run(&self, own: &Git, arguments: &[&str], refspecs: &[&str]) -> Result<Output> {
        let mut command = own.reaching(&["-c", "core.hooksPath=/dev/null"]);
        if let Some(secret) = &self.secret {
            let (user, password) = secret.trim().split_once(':').unwrap_or(("ocx2", secret.trim()));
            command.args(["-c", "credential.helper=", "-c", CREDENTIAL_HELPER]);
            command.env("OCX2_GIT_USER", user).env("OCX2_GIT_PASSWORD", password);
        }
        program::run(command.args(arguments).arg("--").arg(&self.place).args(refspecs), b"")
    }

    /// Its refs, HEAD among them. One that cannot be asked has none.
    pub fn refs(&self, own: &Git) -> Result<Refs> {
        let listed = program::text(&self.run(own, &["ls-remote"], &[])?.stdout);
        let lines = listed.lines().filter_map(|line| line.split_once('\t'));
        Ok(lines.map(|(id, name)| (name.into(), id.into())).collect())
    }

    /// `git` in its folder, if it is on this host.
    pub fn inside(&self, arguments: &[&str]) -> Option<Command> {
        let mut command = program::as_user(["-C"]);
        command.arg(self.path().filter(|path| path.is_dir())?).args(arguments);
        Some(command)
    }

    /// A working tree that has never had a commit, as `cargo new` leaves one.
    pub fn is_unborn(&self) -> bool {
        let listed = self.inside(&["rev-list", "--all", "--max-count=1"]);
        let listed = listed.and_then(|mut command| program::run(&mut command, b"").ok());
        self.path().is_some_and(|path| path.join(".git").exists())
            && listed.is_some_and(|it| it.status.success() && it.stdout.is_empty())
    }

    pub fn complaint(&self, output: &Output) -> String {
        program::complaint(output).replace(&self.place, &self.shown())
    }

    pub fn unreachable(&self, output: &Output) -> Error {
        let said = self.complaint(output);
        let message = format!("cannot use {}: {said}", self.shown());
        if ["Authentication failed", "could not read Username", "Permission denied", "error: 403"]
            .iter()
            .any(|sign| said.contains(sign))
        {
            let hint = "sign your own git in to it, or name a token in the vault with `--secret`";
            return Error::refused(message, hint);
        }
        Error::unavailable(message, "check the address with `git ls-remote`, then try again")
    }
}
