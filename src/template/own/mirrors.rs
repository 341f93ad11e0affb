//! Writes the user's mirrors into a run, and moves their credentials into the node's vault.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{add_read_only, add_variable, field};
use crate::base::error::Result;
use crate::confine::admit::may_show;
use crate::hub::Hub;
use crate::node::host;
use crate::node::host::mirrors::known::KNOWN;
use crate::node::host::mirrors::{Settings, secret_name};

/// Points tools at the host's certificates. Some bring their own list, which lacks what this host
/// has been told to trust.
pub(super) fn add_certificate_variables(run: &mut Value) {
    for variable in &KNOWN.certificate_variables {
        add_variable(run, variable, "$$certificates$$".into());
    }
}

/// `programs` are those that the run names. A dry run saves no credential.
pub(super) fn add(
    hub: &Hub,
    run: &mut Value,
    programs: &BTreeSet<String>,
    is_dry: bool,
) -> Result<()> {
    let Settings { mirrors, folders, certificates, files, mut variables } = Settings::of(programs)?;
    let vault = hub.node.vault();
    let saved = if mirrors.is_empty() { Vec::new() } else { vault.all()? };
    let mut listed = Vec::new();
    for (url, found) in mirrors {
        let name = secret_name(&url);
        let saved = saved.iter().find(|(saved, _)| *saved == name).map(|(_, value)| value.as_str());
        if let Some(fresh) =
            found.authorization.as_deref().filter(|it| !is_dry && Some(*it) != saved)
        {
            vault.set(&name, fresh)?;
        }
        // A background process lacks the user's variables, and relies on what was saved before.
        if found.authorization.is_some() || saved.is_some() {
            variables.extend(found.with_token);
            listed.push(json!({"url": url, "secret": name}));
        } else if found.is_named {
            listed.push(json!({"url": url}));
        }
    }
    for (name, value) in [
        ("mirrors", json!(listed)),
        ("certificates", json!(certificates)),
        ("configuration", json!(files)),
    ] {
        if value != json!([]) && value != json!({}) {
            field(run, "workspace", name, value);
        }
    }
    variables.into_iter().for_each(|(name, value)| add_variable(run, &name, value));
    for folder in folders.iter().filter(|it| !host::is_system(it) && may_show(hub, it)) {
        add_read_only(run, folder.to_string_lossy().into());
    }
    Ok(())
}
