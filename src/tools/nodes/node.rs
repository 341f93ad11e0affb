use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::files;
use crate::node::Node;
use crate::node::policy::Policy;
use crate::node::presence::Presence;
use crate::protocol::fragment;
use crate::tools::{Call, Effect, Job, Need, Spec, Tool};

/// Shows this node's key and policy, or changes the policy.
#[derive(Deserialize, JsonSchema)]
pub struct Configure {
    /// Change the policy: `FIELD=JSON`, as in `parallel_turns=2`; `null` restores the default.
    #[serde(default)]
    pub set: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Shown {
    pub name: String,
    /// The public half of the key that signs its reports.
    pub key: String,
    pub folder: PathBuf,
    pub policy: Policy,
}

impl Tool for Configure {
    const SPEC: Spec = Spec::new("node", Job::SetUp, Need::Nothing, Effect::Writes);
    type Output = Shown;

    fn run(self, _: &Call) -> Result<Shown> {
        let mut node = Node::open()?;
        if !self.set.is_empty() {
            node.policy = change_policy(&node, &self.set)?;
        }
        let (name, key) = (node.name().into(), node.key()?.public());
        Ok(Shown { name, key, folder: node.folder, policy: node.policy })
    }
}

fn change_policy(node: &Node, assignments: &[String]) -> Result<Policy> {
    let (path, hint) = (Policy::path(&node.folder), "`ocx2 node` shows the fields");
    let _one_writer = files::lock(&node.folder.join("policy.lock"))?;
    let mut json = serde_json::to_value(Policy::load(&node.folder)?)?;
    for assignment in assignments {
        fragment::set(&mut json, assignment).map_err(|why| Error::bad_input(why, hint))?;
    }
    let policy: Policy = serde_path_to_error::deserialize(json)
        .map_err(|mistake| Error::bad_input(mistake, hint))?;
    let policy = policy.checked(&path)?;
    files::write_json(&path, &policy)?;
    for hub in std::fs::read_dir(node.folder.join("hubs")).into_iter().flatten().flatten() {
        let units = std::fs::read_dir(hub.path().join("units")).into_iter().flatten().flatten();
        for folder in units.map(|unit| unit.path()).chain([hub.path().join("dispatcher")]) {
            Presence(folder).poke();
        }
    }
    Ok(policy)
}
