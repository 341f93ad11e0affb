//! Asks a forge about its issues and pull requests. A forge is a shell script, as in
//! `data/forges/`, that runs on the host. What others wrote reaches it only as arguments.

use std::cell::OnceCell;
use std::path::Path;
use std::process::{Command, Stdio};

use jiff::Timestamp;
use ocx2_protocol::escape;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::program;
use super::remote::Remote;
use crate::base::error::{AtPath, Error, Result};
use crate::hub::Hub;
use crate::hub::settings::Settings;
use crate::secrets::vault::Use;

const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/forges.rs"));
/// How long one operation may take, with all of its pages.
const SECONDS: &str = "600";
/// The exit code by which a script says that it has met a rate limit.
const RATE_LIMITED: i32 = 75;

#[derive(Default)]
pub(crate) struct Forge {
    script: String,
    host: String,
    /// `OWNER/NAME`.
    repository: String,
    token: Zeroizing<String>,
    /// The rate limit that was met. Nothing more is asked after that, since a forge may ban a
    /// client that goes on.
    rate_limit: OnceCell<Error>,
}

#[derive(Deserialize)]
pub(crate) struct PullRequest {
    pub number: u64,
    pub url: String,
    pub open: bool,
    /// It no longer merges with its base.
    #[serde(default)]
    pub conflicts: bool,
    /// The commit that merged it.
    pub merged: Option<String>,
}

/// A comment on an issue or a pull request, a review, or a comment on a line.
#[derive(Deserialize)]
pub(crate) struct Comment {
    pub id: String,
    /// Its issue, in a list of all comments.
    pub number: Option<u64>,
    /// The author's account, or `None` if it was deleted.
    pub author: Option<String>,
    pub body: Option<String>,
    pub path: Option<String>,
    pub line: Option<u64>,
    /// The diff up to that line.
    pub context: Option<String>,
}

/// A check of the forge's that is red.
#[derive(Deserialize)]
pub(crate) struct Failure {
    pub id: String,
    pub name: String,
    pub text: Option<String>,
    /// What the operation `log` takes.
    pub log: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Labelling {
    pub author: Option<String>,
    pub label: String,
    pub at: Timestamp,
}

/// The last edit of an issue's title, or of its text.
#[derive(Deserialize)]
pub(crate) struct Edit {
    pub author: Option<String>,
    pub at: Timestamp,
}

impl Comment {
    /// The comment in the form that `import --issues` reads.
    pub(crate) fn of_issue(&self) -> Value {
        json!({"id": self.id, "body": self.body, "author": {"login": self.author}})
    }
}

/// The host and the `OWNER/NAME` in a git URL.
fn address_in(url: &str) -> Option<String> {
    let (server, path) = match url.split_once("://") {
        Some((scheme, rest)) => {
            let (server, path) = rest.split_once('/')?;
            // The port of SSH is not that of the API.
            (if scheme.contains("ssh") { server.split(':').next()? } else { server }, path)
        }
        None => url.split_once(':')?,
    };
    let path = path.trim_matches('/').trim_end_matches(".git");
    Some(format!("{}/{path}", server.rsplit('@').next()?))
}

impl Forge {
    pub(crate) fn is_built_in(kind: &str) -> bool {
        BUILT_IN.iter().any(|(name, _)| *name == kind)
    }

    /// `kind` is a built-in forge, or a script's absolute path. `address` is `HOST/OWNER/NAME`.
    pub(crate) fn named(kind: &str, address: &str) -> Result<Self> {
        let script = match BUILT_IN.iter().find(|(name, _)| *name == kind) {
            Some((_, script)) => (*script).into(),
            None if Path::new(kind).is_absolute() => std::fs::read_to_string(kind).at(kind)?,
            None => {
                let names: Vec<_> = BUILT_IN.iter().map(|it| it.0).collect();
                let hint = format!("name {}, or a script by its absolute path", names.join(", "));
                return Err(Error::bad_input(format!("there is no forge `{kind}`"), hint));
            }
        };
        let is_plain = |part: &str| {
            !matches!(part, "" | "." | "..")
                && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.:".contains(it))
        };
        let is_whole = address.split('/').count() >= 3 && address.split('/').all(is_plain);
        let Some((host, repository)) = address.split_once('/').filter(|_| is_whole) else {
            let message =
                format!("`{}` names no repository on a forge", escape::printable(address));
            let hint = "write it as HOST/OWNER/NAME, as in the setting `forge.repository`";
            return Err(Error::bad_input(message, hint));
        };
        Ok(Self { script, host: host.into(), repository: repository.into(), ..Self::default() })
    }

    /// The forge of the repository that the hub follows, not yet signed in.
    pub(super) fn in_settings(settings: &Settings) -> Result<Option<Self>> {
        let (Some(url), Some(forge)) = (&settings.follow, &settings.forge) else { return Ok(None) };
        let address = forge.repository.clone().or_else(|| address_in(url));
        Self::named(&forge.kind, address.as_deref().unwrap_or(url)).map(Some)
    }

    /// That forge, signed in, if `remote` is the repository that the hub follows.
    pub(crate) fn of(hub: &Hub, login: &str, remote: &Remote) -> Result<Option<Self>> {
        let settings = hub.settings()?;
        let forge =
            Self::in_settings(&settings)?.filter(|_| settings.follow == Some(remote.shown()));
        forge.map(|it| it.with_secret(hub, login, settings.follow_secret.as_deref())).transpose()
    }

    /// Signs in with a secret from the vault: a token, or `NAME:TOKEN`.
    pub(crate) fn with_secret(
        mut self,
        hub: &Hub,
        login: &str,
        name: Option<&str>,
    ) -> Result<Self> {
        if let Some(name) = name {
            let secret =
                hub.node.vault().get(name, &Use { login, purpose: "git", ..Use::default() })?;
            self.token.push_str(secret.split_once(':').map_or(secret.as_str(), |it| it.1).trim());
        }
        Ok(self)
    }

    pub(crate) fn require_no_rate_limit(&self) -> Result<()> {
        self.rate_limit.get().cloned().map_or(Ok(()), Err)
    }

    /// What an operation prints.
    pub(crate) fn text(&self, operation: &[&str]) -> Result<String> {
        self.require_no_rate_limit()?;
        let mut command = Command::new("timeout");
        command.args([SECONDS, "sh", "-c", &self.script, "forge"]).args(operation);
        command.env("OCX2_HOST", &self.host).env("OCX2_REPOSITORY", &self.repository);
        let output =
            command.env("OCX2_TOKEN", self.token.as_str()).stdin(Stdio::null()).output()?;
        if !output.status.success() {
            let said = escape::printable(&program::complaint(&output));
            let error = self.fault(operation, &format!("{said:.500} ({})", output.status));
            if output.status.code() == Some(RATE_LIMITED) {
                self.rate_limit.get_or_init(|| error.clone());
            }
            return Err(error);
        }
        Ok(program::text(&output.stdout))
    }

    /// The JSON values that an operation prints, one after another.
    pub(crate) fn ask<T: DeserializeOwned>(&self, operation: &[&str]) -> Result<Vec<T>> {
        let said = self.text(operation)?;
        let values: Result<_, _> = serde_json::Deserializer::from_str(&said).into_iter().collect();
        values.map_err(|why| self.fault(operation, &format!("its answer cannot be read: {why}")))
    }

    pub(crate) fn pull_request(&self, operation: &[&str]) -> Result<PullRequest> {
        self.ask(operation)?.pop().ok_or_else(|| self.fault(operation, "it gave no answer"))
    }

    /// Every issue with every comment, as `import --issues` reads them.
    pub(crate) fn all_issues(&self) -> Result<Vec<Value>> {
        let mut comments = std::collections::HashMap::<_, Vec<Value>>::new();
        let mut issues: Vec<Value> = self.ask(&["issues"])?;
        for comment in self.ask::<Comment>(&["all-comments"])? {
            comments.entry(comment.number).or_default().push(comment.of_issue());
        }
        for issue in issues.iter_mut().filter(|it| it.is_object()) {
            issue["comments"] =
                comments.remove(&issue["number"].as_u64()).unwrap_or_default().into();
        }
        Ok(issues)
    }

    fn fault(&self, operation: &[&str], why: &str) -> Error {
        Error::unavailable(
            format!("the forge of {} failed at `{}`: {why}", self.repository, operation[0]),
            "check that its client is installed and that the token may use the repository, or wait out its rate limit",
        )
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_form_of_a_git_url_gives_the_same_address() {
        for url in [
            "https://forge.example/a/b",
            "https://forge.example/a/b.git/",
            "git@forge.example:a/b.git",
            "ssh://git@forge.example:2222/a/b.git",
        ] {
            assert_eq!(super::address_in(url).unwrap(), "forge.example/a/b");
        }
    }
}
