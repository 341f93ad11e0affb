//! The passport: who an agent is and what it may do. It is read from the run that the node
//! enforces, so it cannot promise what the sandbox would refuse.

use ocx2_protocol::run::Run;
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{VERSION, escape, short};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::base::error::{Error, Result};
use crate::context::ADOPTED;
use crate::hub::Hub;
use crate::hub::records::Record;

#[derive(Serialize, JsonSchema)]
pub struct Passport {
    pub v: u32,
    pub record: String,
    pub login: String,
    /// The entry that holds the run.
    pub run: String,
    /// The run's template.
    pub role: Option<String>,
    pub runner: Option<String>,
    /// False for a person's own agent, which nothing here confines.
    pub sandboxed: bool,
    pub may: Vec<String>,
    may_not: Vec<String>,
    pub limits: Map<String, Value>,
}

/// The unit of `login`, or else the one that last took a turn on a branch, or any.
pub(crate) fn unit(hub: &Hub, record: &Record, login: Option<&str>) -> Result<Option<Unit>> {
    if let Some(login) = login {
        return hub.require_unit(&record.hash, login).map(Some);
    }
    Ok(hub.units_on(&record.hash)?.into_iter().max_by_key(|unit| {
        let has_branch = unit.run().is_some_and(|run| run.workspace.branch.is_some());
        (has_branch, unit.last.as_ref().map(|last| last.received))
    }))
}

pub(crate) fn of(hub: &Hub, record: &Record, login: Option<&str>) -> Result<Passport> {
    let hint = "`ocx2 launch agent TEXT` posts one";
    let none = || Error::bad_input("no run on this record gives a passport", hint);
    let unit = unit(hub, record, login)?.ok_or_else(none)?;
    let ((hash, _), run) = unit.governing().zip(unit.effective_run()).ok_or_else(none)?;
    let mut limits: Map<String, Value> = serde_json::from_value(serde_json::json!(run.limits))?;
    limits.retain(|_, limit| !limit.is_null());
    let sandboxed = run.template.as_deref() != Some(ADOPTED);
    let rights =
        if sandboxed { rights(&run) } else { vec![(true, "report on this record".into())] };
    let listed =
        |may: bool| rights.iter().filter(|it| it.0 == may).map(|it| it.1.clone()).collect();
    Ok(Passport {
        v: VERSION,
        record: record.hash.clone(),
        login: unit.login.clone(),
        run: hash.into(),
        role: run.template.clone(),
        runner: run.process.runner.clone(),
        sandboxed,
        may: listed(true),
        may_not: listed(false),
        limits,
    })
}

/// Each thing that a run could allow, and whether this one does.
fn rights(run: &Run) -> Vec<(bool, String)> {
    let Run { workspace, sandbox, closing, process, .. } = run;
    let commit = match (&workspace.branch, &closing.check) {
        (Some(branch), Some(check)) if closing.commit => {
            (true, format!("commit to `{branch}` when `{check}` passes"))
        }
        _ => (false, "commit".into()),
    };
    let mut rights = vec![
        (true, "read the tree".into()),
        (!workspace.read_only, "change the tree".into()),
        commit,
        (closing.verdict, "give a verdict".into()),
        (sandbox.network.is_host(), "use the host's network".into()),
        (false, "push, land or hold a credential of the hub".into()),
    ];
    let services = sandbox.services.keys().cloned().collect();
    let tools = process.tools.clone().unwrap_or_else(|| vec!["every bound tool".into()]);
    let lists: [(bool, &str, Vec<String>); 7] = [
        (true, "call", tools),
        (true, "reach", sandbox.network.hosts().into()),
        (true, "use the service", services),
        (true, "write to", sandbox.read_write.clone()),
        (true, "hand off to", run.handoff.keys().cloned().collect()),
        (false, "change", closing.protect.clone()),
        (false, "change anything outside", closing.only.clone()),
    ];
    let named = lists.into_iter().filter(|(.., names)| !names.is_empty());
    rights.extend(named.map(|(may, verb, names)| (may, format!("{verb} {}", names.join(", ")))));
    rights
}

impl Passport {
    pub(crate) fn markdown(&self) -> String {
        let limits: Vec<_> =
            self.limits.iter().map(|(name, most)| format!("{name}: {most}")).collect();
        let mut text = format!(
            "# Passport of `{}` on {}\n\nRole {}, runner {}, by run {}; {}.\n",
            self.login,
            short(&self.record),
            self.role.as_deref().unwrap_or("none"),
            self.runner.as_deref().unwrap_or("none"),
            short(&self.run),
            if self.sandboxed { "sandboxed" } else { "unsandboxed" },
        );
        for (heading, items) in
            [("May", &self.may), ("May not", &self.may_not), ("Limits", &limits)]
        {
            if !items.is_empty() {
                text += &format!("\n## {heading}\n\n");
                text.extend(items.iter().map(|it| format!("- {}\n", it.replace('\n', " "))));
            }
        }
        escape::printable(&text)
    }
}
