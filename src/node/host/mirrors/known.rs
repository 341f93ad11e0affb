//! What `data/mirrors.json` says about where package managers keep their mirrors and tokens.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::sync::{LazyLock, OnceLock};

use regex_lite::{Captures, Regex};
use serde::Deserialize;

use super::formats::Format;
use crate::node::host::which;

pub(crate) static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../../data/mirrors.json")).expect("built-in data")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Known {
    /// Where systems keep the certificates that they trust. The first that exists counts.
    pub system_certificates: Vec<PathBuf>,
    /// Variables that name a file of certificates to trust.
    pub certificate_variables: Vec<String>,
    pub netrc: FilePath,
    pub tools: BTreeMap<String, Tool>,
}

/// One kind of settings file, with the variables that go with it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tool {
    /// The settings matter to a run that names one of these.
    pub(crate) programs: Vec<String>,
    pub format: Format,
    /// `${NAME}` in the file stands for a variable.
    #[serde(default)]
    pub(crate) expands_variables: bool,
    /// A later file overrides an earlier one.
    pub files: Vec<FilePath>,
    /// The path at which a sandbox gets the followed keys of those files.
    pub(crate) shown_as: Option<String>,
    #[serde(default)]
    pub(crate) reads_netrc: bool,
    /// The keys that are followed, with dots between their levels. No other key enters a sandbox.
    pub keys: Roles,
    pub(crate) variables: Roles,
    /// The keys and variables whose URL gets a credential that has neither a name nor a URL.
    pub(crate) unnamed: Option<Pattern>,
    /// Variables for a tool that sends no request unless it believes that it has a token.
    #[serde(default)]
    pub(crate) with_token: BTreeMap<String, String>,
}

/// A file's path. Of choices joined by `|`, the first whose start is known counts: `~` is the home,
/// `$NAME` a variable, and `@NAME` the prefix that a program is installed to.
#[derive(Deserialize)]
pub(crate) struct FilePath(String);

/// A pattern for a whole name, in any case. Its group `name` or `url` ties a credential to a mirror.
#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct Pattern {
    text: String,
    #[serde(skip)]
    compiled: OnceLock<Regex>,
}

#[derive(Deserialize)]
#[serde(from = "BTreeMap<String, Role>")]
pub(crate) struct Roles(Vec<(Pattern, Role)>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    /// Names mirrors, as URLs or as folders of this host.
    Url,
    /// Holds no secret, and is passed on as it is.
    Plain,
    /// Names a file of certificates to trust.
    Certificates,
    /// A token for the scheme `Bearer`.
    Bearer,
    /// The whole value of the header `Authorization`.
    Header,
    /// `USER:PASSWORD`, as it is or in base 64.
    Basic,
    User,
    Password,
    /// A password in base 64.
    EncodedPassword,
}

impl FilePath {
    pub(crate) fn path(&self) -> Option<PathBuf> {
        self.0.split('|').find_map(|choice| {
            let (start, rest) = choice.split_once('/').unwrap_or((choice, ""));
            let start: PathBuf = match start.split_at_checked(1) {
                Some(("~", _)) => env::home_dir()?,
                Some(("$", name)) => env::var_os(name).filter(|it| !it.is_empty())?.into(),
                Some(("@", name)) => which(name)?.canonicalize().ok()?.ancestors().nth(2)?.into(),
                _ => return Some(choice.into()),
            };
            Some(if rest.is_empty() { start } else { start.join(rest) })
        })
    }

    pub(super) fn reads(&self, variable: &str) -> bool {
        self.0.split(['|', '/']).any(|step| step.strip_prefix('$') == Some(variable))
    }
}

impl Pattern {
    pub(crate) fn captures<'a>(&self, name: &'a str) -> Option<Captures<'a>> {
        let compile = || Regex::new(&format!("(?i)^(?:{})$", self.text)).expect("built-in data");
        self.compiled.get_or_init(compile).captures(name)
    }
}

impl From<BTreeMap<String, Role>> for Roles {
    fn from(roles: BTreeMap<String, Role>) -> Self {
        let pair = |(text, role)| (Pattern { text, compiled: OnceLock::new() }, role);
        Self(roles.into_iter().map(pair).collect())
    }
}

impl Roles {
    pub(crate) fn of<'a>(&self, name: &'a str) -> Option<(Role, Captures<'a>)> {
        self.0.iter().find_map(|(pattern, role)| Some((*role, pattern.captures(name)?)))
    }
}
