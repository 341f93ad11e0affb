//! The other runners of a run. `escalate` and each login of `handoff` may be given as a runner's
//! name, and are written out here as that runner's whole sandbox and process.

use ocx2_protocol::fragment::merge;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Options, RunRequest, written_out};
use crate::base::error::{AtPath, Error, Result};
use crate::hub::Hub;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Choice {
    runner: Option<String>,
    model: Option<String>,
    program: Option<String>,
}

impl Choice {
    /// `None` if the field is already written out.
    fn read(field: &str, json: &Value) -> Result<Option<Self>> {
        if let Some(name) = json.as_str() {
            return Ok(Some(Self { runner: Some(name.into()), ..Self::default() }));
        }
        if json.get("runner").or(json.get("program")).is_none() {
            return Ok(None);
        }
        let hint = "give a runner's name, or `runner`, `model` and `program`";
        Self::deserialize(json)
            .map(Some)
            .map_err(|why| Error::bad_input(format!("`{field}`: {why}"), hint))
    }
}

/// Whether `FIELD=JSON` reaches into one of these runners, which must first be written out.
pub(super) fn is_adjusted_by(assignment: &str) -> bool {
    let path: Vec<_> = assignment.split('=').next().unwrap_or_default().split('.').collect();
    matches!(
        path[..],
        ["escalate", "sandbox" | "process", ..] | ["handoff", _, "sandbox" | "process", ..]
    )
}

pub(super) fn write_out(hub: &Hub, request: &RunRequest, run: &mut Value) -> Result<()> {
    let login = run["login"].as_str().unwrap_or_default().to_owned();
    if let Some(next) = run.get_mut("escalate") {
        // The second runner looks for skills in a folder of its own.
        let files = write_one(hub, request, "escalate", &login, next)?;
        if files.is_object() {
            merge(run, &json!({"workspace": {"files": files}}));
        }
    }
    for (login, target) in
        run.get_mut("handoff").and_then(Value::as_object_mut).into_iter().flatten()
    {
        write_one(hub, request, &format!("handoff.{login}"), login, target)?;
    }
    Ok(())
}

/// Returns the files that this runner would be shown in its HOME.
fn write_one(
    hub: &Hub,
    request: &RunRequest,
    field: &str,
    login: &str,
    json: &mut Value,
) -> Result<Value> {
    let Some(Choice { runner, model, program }) = Choice::read(field, json)? else {
        return Ok(Value::Null);
    };
    let mut template = request.template.clone();
    if let Some(process) = template.fragment.get_mut("process").and_then(Value::as_object_mut) {
        // A subtask is started by an agent, and has no role but its task.
        let is_for_role = |name: &str| ["manual", "instructions", "tools"].contains(&name);
        let is_subtask = field != "escalate";
        process.retain(|name, _| name != "command" && !(is_subtask && is_for_role(name)));
    }
    let prefix = format!("{field}.");
    let adjusting = request.options.set.iter().filter(|it| is_adjusted_by(it));
    let set = adjusting.filter_map(|it| it.strip_prefix(&prefix)).map(Into::into).collect();
    let options = Options { model, program, set, endpoint: None, ..request.options.clone() };
    let (login, runner) = (Some(login), runner.as_deref());
    let request = RunRequest { template: &template, login, runner, options: &options, ..*request };
    let run = written_out(hub, &request).at(format!("`{field}`"))?;
    *json = json!({"sandbox": run["sandbox"], "process": run["process"]});
    Ok(run["workspace"]["files"].clone())
}
