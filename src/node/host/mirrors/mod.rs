//! Reads the user's mirrors from their package managers' files and variables, and parts what a
//! sandbox may see of those settings from the credentials in them.

mod formats;
pub(crate) mod known;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::PathBuf;

use self::known::{KNOWN, Role, Tool};
use self::survey::{survey, without_credentials};
use crate::base::error::Result;
use crate::base::hosts::authority;

/// The vault keeps a mirror's credential under a name with this start. No process may read one.
pub(crate) const SECRETS: &str = "mirror.";

#[derive(Default)]
pub(crate) struct Settings {
    /// The mirrors, by URL.
    pub mirrors: BTreeMap<String, Found>,
    /// Folders of this host that serve as mirrors.
    pub folders: BTreeSet<PathBuf>,
    /// Files of certificates to trust, beside the system's.
    pub certificates: BTreeSet<PathBuf>,
    /// The text of each settings file, by its path in a sandbox's HOME.
    pub files: BTreeMap<String, String>,
    pub variables: BTreeMap<String, String>,
}

#[derive(Default)]
pub(crate) struct Found {
    /// The value of the header `Authorization`.
    pub authorization: Option<String>,
    /// A setting sends a tool to this mirror. Otherwise it is known only as the owner of a
    /// credential.
    pub is_named: bool,
    /// The variables that its tool needs if it has a credential.
    pub with_token: BTreeMap<String, String>,
}

impl Settings {
    /// The user's settings for the package managers among `programs`.
    pub(crate) fn of(programs: &BTreeSet<String>) -> Result<Self> {
        let mut settings = Self::default();
        let is_used = |tool: &&Tool| tool.programs.iter().any(|it| programs.contains(it));
        KNOWN.tools.values().filter(is_used).try_for_each(|tool| survey(tool, &mut settings))?;
        let named = KNOWN.certificate_variables.iter().filter_map(env::var_os);
        settings.certificates.extend(named.map(PathBuf::from));
        let system = system_certificates().and_then(|it| it.canonicalize().ok());
        settings
            .certificates
            .retain(|it| it.is_absolute() && it.is_file() && it.canonicalize().ok() != system);
        Ok(settings)
    }
}

pub(crate) fn system_certificates() -> Option<&'static PathBuf> {
    KNOWN.system_certificates.iter().find(|path| path.is_file())
}

/// The name of a mirror's credential in the vault. It is tied to the URL, so that no run can
/// have it sent anywhere else.
pub(crate) fn secret_name(url: &str) -> String {
    let host =
        authority(url).replace(|it: char| !it.is_ascii_alphanumeric() && !".-".contains(it), "_");
    format!("{SECRETS}{host:.80}.{}", &ocx2_fossil::hash(url.as_bytes())[..24])
}

/// The variables of this process that a background process needs in order to find the same
/// mirrors. They come without their credentials, which that process takes from the vault.
pub(crate) fn variables_to_pass_on() -> impl Iterator<Item = (String, String)> {
    variables().filter_map(|(name, value)| {
        let mut places = KNOWN.tools.values().flat_map(|tool| &tool.files).chain([&KNOWN.netrc]);
        if KNOWN.certificate_variables.contains(&name) || places.any(|it| it.reads(&name)) {
            return Some((name, value));
        }
        // The name must be plain, since it is also written into a shell script.
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let (role, _) =
            KNOWN.tools.values().filter(|_| is_plain).find_map(|it| it.variables.of(&name))?;
        match role {
            Role::Url => Some((name, without_credentials(&value)?.0)),
            Role::Plain | Role::Certificates => Some((name, value)),
            _ => None,
        }
    })
}

fn variables() -> impl Iterator<Item = (String, String)> {
    let pairs = env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    pairs.filter(|(_, value)| !value.is_empty())
}
