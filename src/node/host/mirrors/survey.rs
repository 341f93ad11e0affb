//! Goes through one package manager's settings, and ties each credential to its mirror.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use ocx2_protocol::fragment::merge;
use percent_encoding::percent_decode_str;
use regex_lite::{Captures, Regex};
use serde_json::{Map, Value};

use super::formats::netrc_pair;
use super::known::{KNOWN, Role, Roles, Tool};
use super::{Settings, variables};
use crate::base::error::{Error, Result};
use crate::base::hosts::authority;
use crate::proxy::valid_upstream;

/// A URL among other text, with the name that some tools let the user put before it.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?<before>(?:(?<name>[\w.-]+)=)?(?:\w+\+)?)(?<scheme>\w+)://(?:(?<user>[^\s/]*)@)?(?<rest>[^\s,|?#]*)[^\s,|]*")
        .expect("a valid pattern")
});
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{(\w+)(?:\?|:?-([^}]*))?\}").expect("a valid pattern"));
/// A variable with one of these in its name is taken to hold a credential.
const SECRET_WORDS: [&str; 5] = ["TOKEN", "PASS", "SECRET", "KEY", "AUTH"];
const WAY_ROUND: &str =
    "correct it, or follow no mirror with `ocx2 settings 'run.workspace.mirrors=[]'`";

pub(crate) struct Address {
    url: String,
    name: Option<String>,
    authorization: Option<String>,
}

/// Whom a credential belongs to: the mirror of some name, or the one at some URL.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Name(String),
    Url(String),
}

struct Survey<'a> {
    tool: &'static Tool,
    settings: &'a mut Settings,
    addresses: Vec<Address>,
    credentials: BTreeMap<Owner, BTreeMap<Role, String>>,
}

/// A setting with no password or query in its URLs, and the HTTP addresses that it names. Gives
/// nothing if a URL cannot be read, since a password might then be left in it.
pub(super) fn without_credentials(value: &str) -> Option<(String, Vec<Address>)> {
    let mut addresses = Vec::new();
    let cleaned = URL.replace_all(value, |found: &Captures| {
        let part = |name: &str| found.name(name).map(|it| it.as_str());
        let (scheme, user, rest) = (&found["scheme"], part("user"), &found["rest"]);
        let is_http = ["http", "https"].contains(&scheme);
        if is_http {
            let pair = user.map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned());
            addresses.push(Address {
                url: format!("{scheme}://{}", rest.trim_end_matches('/')),
                name: part("name").map(plain_name),
                authorization: pair.map(|it| basic(&if it.contains(':') { it } else { it + ":" })),
            });
        }
        let user = user.filter(|it| !is_http && !it.contains(':')).map(|it| format!("{it}@"));
        format!("{}{scheme}://{}{rest}", &found["before"], user.unwrap_or_default())
    });
    let cleaned = cleaned.into_owned();
    addresses.iter().all(|it| valid_upstream(&it.url)).then_some((cleaned, addresses))
}

/// A mirror's name as it appears in a variable.
fn plain_name(name: &str) -> String {
    name.to_uppercase().replace(|it: char| !it.is_ascii_alphanumeric(), "_")
}

fn basic(pair: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(pair))
}

fn authorization(parts: &BTreeMap<Role, String>) -> Option<String> {
    let part = |role| parts.get(&role).filter(|it| !it.is_empty()).cloned();
    let decoded =
        || String::from_utf8(BASE64_STANDARD.decode(part(Role::EncodedPassword)?).ok()?).ok();
    let password = part(Role::Password).or_else(decoded);
    let pair = password.map(|it| format!("{}:{it}", part(Role::User).unwrap_or_default()));
    let encoded =
        |pair: String| if pair.contains(':') { basic(&pair) } else { format!("Basic {pair}") };
    let bearer = part(Role::Bearer).map(|token| format!("Bearer {token}"));
    part(Role::Header).or(bearer).or(part(Role::Basic).or(pair).map(encoded))
}

fn text_of(path: &Path) -> Option<String> {
    let bytes = fs::read(Some(path).filter(|path| path.is_file())?).ok()?;
    Some(crate::base::files::decode(&bytes))
}

/// A value with its variables put in, unless one is not set, and those among them that are secret.
fn expanded(value: &str) -> Option<(String, Vec<String>)> {
    let (mut is_whole, mut secrets) = (true, Vec::new());
    let text = VARIABLE.replace_all(value, |found: &Captures| {
        let value = env::var(&found[1]).ok().filter(|it| !it.is_empty());
        let is_secret = SECRET_WORDS.iter().any(|it| found[1].to_uppercase().contains(it));
        secrets.extend(value.clone().filter(|_| is_secret));
        let value = value.or(found.get(2).map(|it| it.as_str().into()));
        is_whole &= value.is_some();
        value.unwrap_or_default()
    });
    let text = text.into_owned();
    is_whole.then_some((text, secrets))
}

/// Adds what one package manager's files and variables say to `settings`.
pub(super) fn survey(tool: &'static Tool, settings: &mut Settings) -> Result<()> {
    Survey { tool, settings, addresses: Vec::new(), credentials: BTreeMap::new() }.read()
}

impl Survey<'_> {
    fn read(mut self) -> Result<()> {
        let (tool, mut shown) = (self.tool, Value::Null);
        for path in tool.files.iter().filter_map(|place| place.path()) {
            let Some(text) = text_of(&path) else { continue };
            let failed =
                |why: String| Error::bad_input(format!("{}: {why}", path.display()), WAY_ROUND);
            let tree = tool.format.read(&text);
            let tree = tree.map_err(|line| failed(format!("line {line} cannot be read")))?;
            self.kept("", &tree).map_err(failed)?.iter().for_each(|kept| merge(&mut shown, kept));
        }
        if let Some(path) = tool.shown_as.as_ref().filter(|_| !shown.is_null()) {
            self.settings.files.insert(path.clone(), tool.format.write(&shown));
        }
        for (name, value) in variables() {
            let kept = self.setting(&tool.variables, &name, &value, false);
            let kept =
                kept.map_err(|why| Error::bad_input(format!("the variable {why}"), WAY_ROUND))?;
            self.settings.variables.extend(kept.map(|value| (name, value)));
        }
        self.tie_credentials();
        Ok(())
    }

    /// What a sandbox may see of the part of a file at `key`.
    fn kept(&mut self, key: &str, tree: &Value) -> Result<Option<Value>, String> {
        let tool = self.tool;
        let under = |name: &str| if key.is_empty() { name.into() } else { format!("{key}.{name}") };
        Ok(match tree {
            Value::Object(fields) => {
                let mut kept = Map::new();
                for (name, value) in fields {
                    kept.extend(self.kept(&under(name), value)?.map(|value| (name.clone(), value)));
                }
                (!kept.is_empty()).then(|| kept.into())
            }
            Value::Array(items) => {
                let mut kept = Vec::new();
                for (place, item) in items.iter().enumerate() {
                    let name = item["name"].as_str().map_or(place.to_string(), Into::into);
                    let key = if item.is_object() { under(&name) } else { key.into() };
                    kept.extend(self.kept(&key, item)?);
                }
                (!kept.is_empty()).then(|| kept.into())
            }
            Value::String(text) => {
                self.setting(&tool.keys, key, text, tool.expands_variables)?.map(Into::into)
            }
            other => {
                tool.keys.of(key).filter(|(role, _)| *role == Role::Plain).map(|_| other.clone())
            }
        })
    }

    /// Takes note of one setting, and gives what a sandbox may see of it.
    fn setting(
        &mut self,
        roles: &Roles,
        key: &str,
        value: &str,
        expands: bool,
    ) -> Result<Option<String>, String> {
        let Some((role, found)) = roles.of(key) else { return Ok(None) };
        let value = if expands { expanded(value) } else { Some((value.into(), Vec::new())) };
        let name = found.name("name").map(|it| plain_name(it.as_str()));
        match (role, value) {
            (Role::Url | Role::Plain | Role::Certificates, None) => Ok(None),
            (Role::Plain, Some((value, _))) => Ok(Some(value)),
            (Role::Certificates, Some((path, _))) => {
                let in_home =
                    path.strip_prefix("~/").and_then(|rest| Some(env::home_dir()?.join(rest)));
                self.settings.certificates.insert(in_home.unwrap_or(path.into()));
                Ok(None)
            }
            (Role::Url, Some((value, secrets))) => {
                let (cleaned, addresses) = without_credentials(&value)
                    .ok_or(format!("`{key}` is not a URL; write a `/`, `?` or `#` in a password as `%2F`, `%3F` or `%23`"))?;
                if secrets.iter().any(|secret| cleaned.contains(secret)) {
                    return Err(format!(
                        "`{key}` has a token in its path, where the agent would see it"
                    ));
                }
                let is_unnamed =
                    self.tool.unnamed.as_ref().is_some_and(|it| it.captures(key).is_some());
                let name = name.or(is_unnamed.then(String::new));
                // A later setting of the same mirror replaces an earlier one, and takes its credential.
                self.addresses.retain(|earlier| name.is_none() || earlier.name != name);
                let named = |it: Address| Address { name: it.name.or(name.clone()), ..it };
                self.addresses.extend(addresses.into_iter().map(named));
                let words = cleaned.split([' ', ',', '|']);
                let paths = words.map(|it| PathBuf::from(it.trim_start_matches("file://")));
                self.settings.folders.extend(paths.filter(|it| it.is_absolute() && it.is_dir()));
                Ok(Some(cleaned))
            }
            (_, value) => {
                let owner = match found.name("url") {
                    Some(url) => Owner::Url(url.as_str().trim_end_matches('/').into()),
                    None => Owner::Name(name.unwrap_or_default()),
                };
                let parts = self.credentials.entry(owner).or_default();
                parts.extend(value.map(|(value, _)| (role, value)));
                Ok(None)
            }
        }
    }

    fn tie_credentials(self) {
        let Self { tool, settings, addresses, credentials } = self;
        let netrc = KNOWN.netrc.path().filter(|_| tool.reads_netrc && !addresses.is_empty());
        let netrc = netrc.and_then(|path| text_of(&path)).unwrap_or_default();
        for Address { url, name, authorization: own } in addresses {
            let by_name =
                name.clone().and_then(|name| authorization(credentials.get(&Owner::Name(name))?));
            let host = authority(&url);
            let by_host = || Some(basic(&netrc_pair(&netrc, host.rsplit_once(':')?.0)?));
            let found = settings.mirrors.entry(url).or_default();
            found.is_named = true;
            found.authorization = own.or(by_name).or(found.authorization.take()).or_else(by_host);
            let Some(name) = name else { continue };
            for (variable, value) in &tool.with_token {
                found.with_token.insert(variable.replace("{NAME}", &name), value.clone());
            }
        }
        for (owner, parts) in &credentials {
            let Owner::Url(url) = owner else { continue };
            // Such a URL has no scheme. It is plain HTTP only where a mirror on that host is.
            let plain = format!("http:{url}");
            let is_alike =
                |it: &String| it.starts_with("http:") && authority(it) == authority(&plain);
            let url = match url.starts_with("//") {
                true if settings.mirrors.keys().any(is_alike) => plain,
                true => format!("https:{url}"),
                false => url.clone(),
            };
            if valid_upstream(&url) {
                let found = settings.mirrors.entry(url).or_default();
                found.authorization = authorization(parts).or(found.authorization.take());
            }
        }
    }
}
