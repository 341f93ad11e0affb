//! The values that only a node knows.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ocx2_protocol::values;
use serde_json::{Value, json};

use super::host;
use crate::base::error::{Error, Result};

/// The values that depend only on what is installed.
pub(crate) fn installed(name: &str) -> Result<Option<Value>> {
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
pub(crate) fn host_paths(written: &[String]) -> Result<Vec<PathBuf>> {
    let mut paths = json!(written);
    values::fill(&mut paths, &mut installed)?;
    Ok(paths.as_array().into_iter().flatten().filter_map(Value::as_str).map(Into::into).collect())
}

/// An environment with its values filled in. A variable whose value is nothing is left out.
pub(crate) fn environment(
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
