//! What a run grants, for the tools that run inside the sandbox and so cannot read the run.

use serde_json::json;

use crate::tools::common::prelude::*;
use crate::turn::gate_socket;

/// Says which tools this turn can use.
#[derive(Deserialize, JsonSchema)]
pub struct Granted {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Grants {
    pub tools: Vec<String>,
    /// The logins that `handoff` can give a subtask to.
    pub helpers: Vec<String>,
}

impl Tool for Granted {
    const SPEC: Spec = Spec::new("granted", HelpGroup::Plumbing, Need::Nothing, Effect::Reads)
        .on(&[Surface::Gate]);
    type Output = Grants;

    fn run(self, call: &Call) -> Result<Grants> {
        let run = &call.turn()?.sandbox.run;
        let is_listed = |name: &String| run.process.tools.iter().all(|tools| tools.contains(name));
        let can_work = |name: &String| match name.as_str() {
            "check" => run.closing.check.is_some(),
            "edit" => !run.workspace.read_only,
            "handoff" => !run.handoff.is_empty(),
            _ => true,
        };
        let names =
            call.table.offered(Surface::Inside).into_iter().map(|row| row.spec.name.to_owned());
        Ok(Grants {
            tools: names.filter(is_listed).filter(can_work).collect(),
            helpers: run.handoff.keys().cloned().collect(),
        })
    }
}

/// From inside a sandbox: asks the gate.
pub fn ask() -> Result<Grants> {
    Ok(serde_json::from_value(gate_socket::call(Granted::SPEC.name, json!({}))?.json)?)
}

pub(crate) fn require(tool: &str) -> Result<()> {
    if ask()?.tools.iter().any(|granted| granted == tool) {
        return Ok(());
    }
    Err(Error::refused(format!("this run does not grant `{tool}`"), "do without it"))
}
