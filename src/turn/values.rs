//! The values that only a node knows.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::node::host;
use crate::protocol::values;

/// Where a sandbox has the tree and HOME: the same for a turn and its check, so caches stay warm.
pub const TREE: &str = "/ocx2/tree";
pub const HOME: &str = "/ocx2/home";
pub const CERTIFICATES: &str = "/run/ocx2/certificates.pem";
pub const HISTORY: &str = "/run/ocx2/history";

/// Each value, with what it stands for. `NAME` is any name.
pub const NODE_VALUES: [(&str, &str); 17] = [
    ("home", "HOME, inside the sandbox"),
    ("tree", "the tree, inside the sandbox"),
    ("path", "the node's PATH, as far as the sandbox can follow it, with `ocx2` on it"),
    ("toolchains", "the toolchains in the account's home, for `read_only`"),
    ("toolchain.NAME", "the folder of one of them"),
    ("which.NAME", "a program on the node's PATH"),
    (
        "install.NAME",
        "the files that such a program needs, for `read_only`, with credential files covered",
    ),
    ("registries", "in a list of hosts: the package registries that the node's policy allows"),
    ("certificates", "a file with the system's certificates and `workspace.certificates`"),
    ("proxy", "the proxy's URL, when the network needs one"),
    ("no_proxy", "the hosts that are reached without it"),
    ("service.NAME", "a service's local URL"),
    ("service.NAME.key", "its dummy key"),
    ("secret.NAME", "a secret from the vault, which the process can then read"),
    ("conversation", "the saved conversation, for `resume`"),
    ("history", "a file of the unit's earlier output"),
    ("limits.tokens", "that limit, or nothing"),
];

pub fn is_node_value(name: &str) -> bool {
    NODE_VALUES.iter().any(|(known, _)| {
        known.strip_suffix("NAME").map_or(*known == name, |prefix| name.starts_with(prefix))
    })
}

/// The values that depend only on what is installed.
pub fn installed(name: &str) -> Result<Option<Value>> {
    Ok(Some(match name.split_once('.').unwrap_or((name, "")) {
        ("toolchains", "") => json!(host::toolchains()),
        ("toolchain", name) => json!(host::toolchain(name)),
        ("install", name) => json!(host::installation(name)),
        ("which", name) => {
            let missing = || {
                Error::unavailable(
                    format!("`{name}` is not on this node's PATH"),
                    "install it, then run `ocx2 up` again",
                )
            };
            json!(host::which(name).ok_or_else(missing)?.canonicalize()?)
        }
        _ => return Ok(None),
    }))
}

/// A list of host paths with its values filled in.
pub fn host_paths(written: &[String]) -> Result<Vec<PathBuf>> {
    let mut paths = json!(written);
    values::fill(&mut paths, &mut installed)?;
    Ok(paths.as_array().into_iter().flatten().filter_map(Value::as_str).map(Into::into).collect())
}

/// An environment with its values filled in. A variable whose value is nothing is left out.
pub fn environment(
    written: &BTreeMap<String, String>,
    lookup: &mut values::Lookup<Error>,
) -> Result<BTreeMap<String, String>> {
    let mut filled = BTreeMap::new();
    for (name, text) in written {
        let value = values::fill_text(text, lookup)?;
        if !value.is_empty() || text.is_empty() {
            filled.insert(name.clone(), value);
        }
    }
    Ok(filled)
}
