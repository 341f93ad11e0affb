//! Files such as a test's `.env`, which a project needs and must not hold. A run names each one's
//! path on the node, and the hub never gets its content.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ocx2_fossil::{Files, Mode};
use ocx2_protocol::run::Run;
use ocx2_protocol::validate;
use serde_json::{Map, Value};

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::hub::Hub;
use crate::secrets::vault::MAX_VALUE_BYTES;
use crate::workspace::snapshot::holds_folder;

const FILE_BYTES: u64 = 64 << 20;
const FIELD: &str = "workspace.node_files";
const SECRET_NAMES: [&str; 6] = ["token", "key", "secret", "pass", "credential", "auth"];

/// Each path in the tree, with its source. A run whose tree is read-only builds nothing, and so
/// gets none.
pub(crate) fn listed(run: &Run) -> impl Iterator<Item = (&String, &String)> {
    run.workspace.node_files.iter().filter(|_| !run.workspace.read_only)
}

pub(crate) fn read(path: &str, source: &str) -> Result<(Mode, Vec<u8>)> {
    let unusable = |why: &dyn std::fmt::Display| {
        Error::failed(
            format!("`{FIELD}` takes `{path}` from {source}, which this node cannot use: {why}"),
            "put the file there, or correct the list with `ocx2 settings` and `ocx2 renew`",
        )
    };
    let found = std::fs::metadata(source).map_err(|why| unusable(&why))?;
    if !found.is_file() || found.len() > FILE_BYTES {
        return Err(unusable(&format!("it must be a file of at most {} MiB", FILE_BYTES >> 20)));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(source)
        .and_then(|file| file.take(FILE_BYTES).read_to_end(&mut bytes))
        .map_err(|why| unusable(&why))?;
    let is_executable = found.permissions().mode() & 0o100 != 0;
    Ok((if is_executable { Mode::Executable } else { Mode::Plain }, bytes))
}

/// Refuses a path that is checked in. A mount would hide that file, and the check would then pass
/// on other bytes.
pub(crate) fn require_untracked(tracked: &Files, path: &str) -> Result<()> {
    let mut above = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
    if !above.any(|it| tracked.contains_key(it)) && !holds_folder(tracked, path) {
        return Ok(());
    }
    let message = format!("`{FIELD}` lists `{path}`, where the project has a file of its own");
    Err(Error::failed(message, "take it out of the list, or out of the project"))
}

/// Turns the short forms of the setting, a path or a list of paths, into the map that a run holds.
/// Each path is the same in the tree and in the current folder.
pub(crate) fn write_out(hub: &Hub, listed: &mut Value) -> Result<()> {
    let paths = match &*listed {
        Value::Array(paths) => paths.clone(),
        Value::String(_) => vec![listed.clone()],
        _ => return Ok(()),
    };
    let (tracked, mut sources) = (hub.repo.main_files()?, Map::new());
    for path in paths {
        let path = path.as_str().unwrap_or_default().trim_start_matches("./");
        if !validate::stays_inside(path) {
            let message = format!("`{FIELD}`: `{path}` is not a path beneath the current folder");
            let hint = r#"run this in the project's folder, or give a map: {".env": "/full/path"}"#;
            return Err(Error::bad_input(message, hint));
        }
        let source = std::path::absolute(path)?.to_string_lossy().into_owned();
        let as_bad_input = |error: Error| {
            Error::bad_input(error.message, "run this in the project's folder, on ignored files")
        };
        read(path, &source).and(require_untracked(&tracked, path)).map_err(as_bad_input)?;
        sources.insert(path.into(), source.into());
    }
    *listed = sources.into();
    Ok(())
}

/// What must be kept out of logs and commits, as the vault's secrets are: each file's whole text,
/// and the values in it that look like credentials. Each comes with a name for messages.
pub(crate) fn secrets(hub: &Hub, run: &Run) -> Result<Vec<(String, String)>> {
    let mut secrets = Vec::new();
    for (path, source) in listed(run) {
        // A file that cannot be read fails the turn later, with its reason.
        let Ok((_, bytes)) = read(path, source) else { continue };
        if bytes.len() > MAX_VALUE_BYTES {
            continue;
        }
        let text = files::decode(&bytes);
        let values = text.lines().filter_map(credential);
        let values = values.map(|(name, value)| (format!("{name} of {path}"), value));
        // What the project shows in a file such as `.env.example` is no secret.
        let public = public_text_beside(hub, path)?;
        let own = values.chain([(path.clone(), text.trim())]);
        let own = own.filter(|(_, value)| !public.contains(value));
        secrets.extend(own.map(|(name, value)| (name, value.to_owned())));
    }
    Ok(secrets)
}

fn public_text_beside(hub: &Hub, path: &str) -> Result<String> {
    let (mut text, folder) = (String::new(), Path::new(path).parent());
    for (_, file) in hub.repo.main_files()?.iter().filter(|it| Path::new(it.0).parent() == folder) {
        text += &files::decode(&hub.repo.content(&file.hash).unwrap_or_default());
    }
    Ok(text)
}

/// The name and the credential in a line such as `KEY=value`, `key: value` or `"key": "value",`.
/// A plain word, such as `postgres`, does not count: no file that holds a secret can be committed.
fn credential(line: &str) -> Option<(&str, &str)> {
    fn bare(text: &str) -> &str {
        text.trim().trim_end_matches(',').trim_matches(['"', '\''])
    }
    let (name, value) = line.trim().trim_start_matches("export ").split_once(['=', ':'])?;
    let (name, value) = (bare(name), bare(value.split(" #").next()?));
    let login = value.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    let password = login.and_then(|(login, _)| login.split_once(':')).map(|it| it.1);
    let value = password.unwrap_or(value);
    let is_named = SECRET_NAMES.iter().any(|word| name.to_lowercase().contains(word));
    let is_mixed = value.contains(char::is_alphabetic) && value.contains(char::is_numeric);
    let is_credential = match is_named || password.is_some() {
        true => !value.starts_with(['/', '$']) && (is_mixed || value.len() >= 12),
        false => is_mixed && value.len() >= 24 && !value.contains([' ', '/', ':']),
    };
    is_credential.then_some((name, value))
}
