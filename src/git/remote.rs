//! A git repository of the user's: a path or a URL, and the credential for it.

use std::path::Path;
use std::process::Output;

use ureq::http::uri::{Authority, Scheme, Uri};
use zeroize::Zeroizing;

use super::outward::refs::{self, Refs};
use super::program::{self, Git};
use crate::base::error::{AtPath, Error, Result};
use crate::base::hosts;
use crate::hub::Hub;
use crate::secrets::vault::Use;

/// A credential helper that replaces the user's own, so that none of those stores the secret.
const CREDENTIAL_HELPER: &str = r#"credential.helper=!f() { printf 'username=%s\npassword=%s\n' "$OCX2_GIT_USER" "$OCX2_GIT_PASSWORD"; }; f"#;

/// The refspecs that fetch every branch and tag.
pub(super) const EVERY_REF: [&str; 2] = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];

pub(crate) struct Remote {
    /// A URL, or an absolute path.
    location: String,
    secret: Option<Zeroizing<String>>,
}

/// Whether git would read this as a URL, `host:path` among them.
pub(super) fn is_url(name: &str) -> bool {
    name.split('/').next().is_some_and(|start| start.contains(':')) && !Path::new(name).exists()
}

pub(crate) fn is_repository(folder: &Path) -> bool {
    folder.join(".git").exists()
        || (folder.join("HEAD").is_file() && folder.join("objects").is_dir())
}

/// A URL's scheme, and what stands between that and its path.
fn server(url: &str) -> Option<(Scheme, Authority)> {
    let parts = url.parse::<Uri>().ok()?.into_parts();
    parts.scheme.zip(parts.authority)
}

/// A submodule's URL, which may be relative to that of the project.
fn resolved(project: &str, mut url: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.into();
    }
    let mut base = format!("{}/", project.trim_end_matches('/'));
    let root = base.find("://").and_then(|at| Some(at + 4 + base[at + 3..].find('/')?));
    while let Some((step @ ("." | ".."), rest)) = url.split_once('/') {
        let parent = base[..base.len() - 1].rfind(['/', ':']).map(|at| at + 1);
        if let Some(end) = parent.filter(|end| step == ".." && *end >= root.unwrap_or(0)) {
            base.truncate(end);
        }
        url = rest;
    }
    base + url
}

impl Remote {
    pub(crate) fn named(name: &str) -> Result<Self> {
        if name.trim().is_empty() || (name.starts_with('-') && is_url(name)) {
            let hint = "name a git repository's path or URL";
            return Err(Error::bad_input(format!("`{name}` is neither a path nor a URL"), hint));
        }
        let location = match is_url(name) {
            true => name.into(),
            false => {
                let path = Path::new(name).canonicalize().or_else(|_| std::path::absolute(name));
                path.at(name)?.to_string_lossy().into_owned()
            }
        };
        Ok(Self { location, secret: None })
    }

    /// Signs in with a secret from the vault: a token, or `NAME:PASSWORD`.
    pub(crate) fn with_secret(self, hub: &Hub, login: &str, name: Option<&str>) -> Result<Self> {
        let purpose = Use { login, purpose: "git", ..Use::default() };
        let secret = name.map(|name| hub.node.vault().get(name, &purpose)).transpose()?;
        Ok(Self { secret, ..self })
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        Some(Path::new(&self.location)).filter(|path| path.is_absolute())
    }

    /// The repositories that may have the submodule at `path`, whose `.gitmodules` gives `url`: the
    /// user's own checkout of it, and then that URL.
    ///
    /// The project's authors wrote the URL. So it may name a path on this host only if the project
    /// came from one, and the secret goes with it only to the server that the secret is for.
    pub(super) fn of_submodule(&self, path: &str, url: Option<&str>) -> Vec<Self> {
        let checkout = self.path().map(|own| own.join(path)).filter(|it| is_repository(it));
        let checkout = checkout.map(|folder| folder.to_string_lossy().into_owned());
        let origin = self.ask(&["config", "--get", "remote.origin.url"]);
        let origin = origin.unwrap_or(self.location.clone());
        let is_allowed = |url: &String| match url.split_once("://") {
            Some(("http" | "https" | "ssh" | "git", _)) => true,
            Some(("file", _)) => self.path().is_some() || self.location.starts_with("file://"),
            Some(_) => false,
            None if url.starts_with('/') => !is_url(&origin) || origin.starts_with("file://"),
            None => is_url(url) && !url.contains("::") && !url.starts_with('-'),
        };
        let url = url.map(|url| resolved(&origin, url)).filter(is_allowed);
        let remote = |location: String| {
            let is_same_server =
                server(&location).is_some_and(|it| Some(it) == server(&self.location));
            Self { secret: self.secret.clone().filter(|_| is_same_server), location }
        };
        checkout.into_iter().chain(url).map(remote).collect()
    }

    /// Its name without a web URL's credentials, fit to be shown or stored.
    pub(crate) fn shown(&self) -> String {
        let is_ssh = self.location.split(':').next().is_some_and(|scheme| scheme.contains("ssh"));
        if is_ssh { self.location.clone() } else { hosts::without_login(&self.location) }
    }

    /// Runs `git ARGUMENTS -- PLACE REFSPECS` in one of the node's repositories.
    pub(crate) fn run(&self, own: &Git, arguments: &[&str], refspecs: &[&str]) -> Result<Output> {
        let mut command = own.reaching(&["-c", "core.hooksPath=/dev/null"]);
        // A server that has stalled must not hold the follower for ever.
        command.args(["-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=300"]);
        if let Some(secret) = &self.secret {
            let (user, password) = secret.trim().split_once(':').unwrap_or(("ocx2", secret.trim()));
            command.args(["-c", "credential.helper=", "-c", CREDENTIAL_HELPER]);
            command.env("OCX2_GIT_USER", user).env("OCX2_GIT_PASSWORD", password);
        }
        program::run(command.args(arguments).arg("--").arg(&self.location).args(refspecs), b"")
    }

    /// Its refs, HEAD among them. One that cannot be asked has none.
    pub(crate) fn refs(&self, own: &Git) -> Result<Refs> {
        let listed = program::text(&self.run(own, &["ls-remote"], &[])?.stdout);
        Ok(refs::parse(&listed))
    }

    /// What `git` prints in its folder. `None` if that fails, or if it is not on this host.
    pub(crate) fn ask(&self, arguments: &[&str]) -> Option<String> {
        let folder = self.path().filter(|path| path.is_dir())?;
        program::answer(program::as_user(["-C"]).arg(folder).args(arguments))
    }

    /// Whether this is a working tree that has never had a commit, as `cargo new` leaves one.
    pub(crate) fn is_unborn(&self) -> bool {
        self.path().is_some_and(|path| path.join(".git").exists())
            && self.ask(&["rev-list", "--all", "--max-count=1"]).is_some_and(|it| it.is_empty())
    }

    pub(crate) fn complaint(&self, output: &Output) -> String {
        program::complaint(output).replace(&self.location, &self.shown())
    }

    pub(crate) fn unreachable(&self, output: &Output) -> Error {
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
