//! Templates: turns a name and a few options into a run that is written out in full.

pub(crate) mod extensions;
pub(crate) mod made;
mod others;
pub(crate) mod own;
pub(crate) mod project;
pub(crate) mod runner;
pub(crate) mod source;
mod written;

use std::collections::BTreeMap;

use ocx2_protocol::fragment::{merge, set};
use ocx2_protocol::run::Run;
use ocx2_protocol::values::{self, is_node_value};
use ocx2_protocol::{MESSAGE_BYTES, VERSION, message, short};
use ocx2_sandbox::Limits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::made::Made;
pub(crate) use self::source::Template;
use crate::base::error::{Error, Result};
use crate::confine::admit::{names_nothing_missing, record_in};
use crate::hub::Hub;
pub(crate) use crate::hub::pages::trusted_page;

/// The runner that `--endpoint`, or `--handoff` with only a login, implies.
const LOCAL: &str = "local";

/// What every tool that writes a run takes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Options {
    /// The shell line that must pass before anything is committed. Default: the hub's.
    pub check: Option<String>,
    /// The branch that the work starts from, is reviewed against and lands in. Default: the main one.
    pub base: Option<String>,
    /// The model that the runner uses.
    pub model: Option<String>,
    /// A model server of your own, such as `http://127.0.0.1:11434`.
    pub endpoint: Option<String>,
    /// The shell line that the runner `command` runs.
    pub program: Option<String>,
    /// The node that takes the run; several make a pool. Default: this one.
    pub node: Vec<String>,
    /// A record that must land or be closed first.
    pub after: Vec<String>,
    /// The runner that takes over after the first has used all of `limits.attempts`.
    pub escalate: Option<String>,
    /// `LOGIN` or `LOGIN=RUNNER`: a login that `handoff` may give a subtask to.
    pub handoff: Vec<String>,
    /// The part of the project to work on; `component list` names them.
    pub component: Option<String>,
    /// `NAME=TEXT`, for the template's `$$NAME$$`.
    pub value: Vec<String>,
    /// `FIELD=JSON`, as in `limits.seconds=60`.
    pub set: Vec<String>,
    /// Print the run and write nothing.
    pub dry_run: bool,
}

/// Who a run is for, and where it will be posted.
pub(crate) struct RunRequest<'a> {
    pub template: &'a Template,
    pub record: &'a str,
    /// The login to work under. The default is the template's own.
    pub login: Option<&'a str>,
    /// The runner. The default is the template's own, the hub's, or the first usable one.
    pub runner: Option<&'a str>,
    pub options: &'a Options,
}

/// A run as it will be posted, and as a node will read it.
pub(crate) struct Expanded {
    pub json: Value,
    pub run: Run,
    /// How the run was made. It is added to the run when that is posted.
    pub made: Option<Made>,
}

pub(crate) fn expand(hub: &Hub, request: &RunRequest) -> Result<Expanded> {
    let mut json = written_out(hub, request)?;
    others::write_out(hub, request, &mut json)?;
    apply(&mut json, request.options.set.iter().filter(|it| others::is_adjusted_by(it)))?;
    let expanded = Expanded { made: Some(Made::of(hub, request)?), ..finish(json)? };
    let needs_helper = !request.options.handoff.is_empty();
    names_nothing_missing(hub, &expanded.run, needs_helper).map(|()| expanded)
}

/// The hub's own run for a check: the project's set-up, the programs that it names, and no more.
pub(crate) fn for_check(hub: &Hub, check: &str) -> Result<Run> {
    let template = &Template::bare_check(hub)?;
    let options = &Options { check: Some(check.into()), ..Options::default() };
    let request = RunRequest { template, record: "", login: None, runner: None, options };
    Ok(finish(written_out(hub, &request)?)?.run)
}

/// The whole run, but for `escalate` and `handoff`, which may still be runners' names.
fn written_out(hub: &Hub, request: &RunRequest) -> Result<Value> {
    let (RunRequest { template, options, .. }, settings) = (request, hub.settings()?);
    let login = request.login.or(template.login()).unwrap_or("agent");
    let mut json = json!({"ocx": "run", "v": VERSION, "node": hub.node.name(), "login": login, "template": template.name});
    if !hub.knows_senders() {
        // A person's clone takes no runs, so they are left to the hub's own node.
        json["node"] = json!([]);
    }
    merge(&mut json, &template.fragment);
    let login = request.login.or(json["login"].as_str()).unwrap_or(login).to_owned();
    let (check, own) = (options.check.as_ref().or(settings.check.as_ref()), settings.run.into());
    if template.builds() {
        project::extend(hub, &mut json, &own, check.map_or("", String::as_str))?;
    }
    let implied = options.program.as_ref().map(|_| runner::PROGRAM);
    let implied = implied.or(options.endpoint.as_ref().map(|_| LOCAL));
    let sets_command = options.set.iter().any(|it| it.starts_with("process.command="));
    let has_command = !json["process"]["command"].is_null();
    let has_runner = !has_command && (request.runner.or(implied).is_some() || !sets_command);
    if has_command {
        let runner = request.runner.filter(|runner| *runner != runner::PROGRAM);
        if let Some(runner) = runner.or(options.endpoint.as_ref().map(|_| LOCAL)) {
            let message = format!(
                "the template `{}` has its own command, so `{runner}` would not run",
                template.name
            );
            return Err(Error::bad_input(message, "name no runner or endpoint"));
        }
    } else if has_runner {
        let named = request.runner.or(implied).or(template.runner()).or(settings.runner.as_deref());
        merge(&mut json, &runner::fragment(hub, named, &login, &template.name, options)?);
    }
    merge(&mut json, &own);
    json["login"] = login.as_str().into();

    let mut known = BTreeMap::from([
        ("login", json!(login)),
        ("record", json!(short(request.record))),
        ("main", json!(hub.repo.main_branch()?)),
        ("check", json!(check)),
    ]);
    known.extend(host_values(hub, &json, options));
    fill(&mut json, request, known, has_runner)?;
    give_own_branch(&mut json, request.record);
    if !options.node.is_empty() {
        json["node"] = json!(options.node);
    }
    extensions::extend(hub, &mut json, template.builds(), options.component.as_deref())?;
    add_options(hub, &mut json, options)?;
    set_base(hub, &mut json, request, &login)?;
    apply(&mut json, options.set.iter().filter(|it| !others::is_adjusted_by(it)))?;
    own::write_into(hub, &mut json, options)?;
    Ok(json)
}

/// The bounds that suit this host. A run for another node gets none, so that node uses its own.
fn host_values(hub: &Hub, json: &Value, options: &Options) -> [(&'static str, Value); 3] {
    let is_for_here = json["node"] == hub.node.name()
        && options.node.iter().all(|node| node == hub.node.name())
        && !options.set.iter().any(|it| it.starts_with("node="));
    let share =
        if is_for_here { Limits::share_of_host(&hub.node.folder) } else { Limits::default() };
    [
        ("host.memory_bytes", json!(share.memory_bytes)),
        ("host.processes", json!(share.processes)),
        ("host.disk_bytes", json!(share.disk_bytes)),
    ]
}

/// Puts in every value but the node's own.
fn fill<'a>(
    json: &mut Value,
    request: &RunRequest<'a>,
    mut known: BTreeMap<&'a str, Value>,
    has_runner: bool,
) -> Result<()> {
    let RunRequest { template, options, .. } = *request;
    known.extend(template.defaults());
    known.extend(options.program.iter().map(|program| ("program", json!(program))));
    known.extend(options.model.iter().map(|model| ("model", json!(model))));
    for assignment in &options.value {
        let (name, text) = assignment.split_once('=').ok_or_else(|| {
            Error::bad_input(format!("`--value {assignment}` is not NAME=TEXT"), "correct it")
        })?;
        known.insert(name, json!(text));
    }
    let named = options.value.iter().filter_map(|it| Some(it.split_once('=')?.0));
    let mut unused: Vec<_> = named.chain(options.program.as_ref().map(|_| "program")).collect();
    unused.extend(options.model.as_ref().filter(|_| !has_runner).map(|_| "model"));
    let mut bytes = 0;
    values::fill(json, &mut |name| {
        unused.retain(|it| *it != name);
        let value = known.get(name);
        bytes += value.map_or(0, |value| value.to_string().len());
        match value {
            None if !is_node_value(name) => Err(missing(&template.name, name)),
            _ if bytes > MESSAGE_BYTES => Err(Error::bad_input(
                format!("the value `{name}` makes the run larger than 1 MiB"),
                "make it smaller, or use it less often",
            )),
            value => Ok(value.cloned()),
        }
    })?;
    unused.first().map_or(Ok(()), |name| {
        let message = format!("the run has no `$${name}$$`, so that value would change nothing");
        Err(Error::bad_input(message, "leave it out, or check its name"))
    })
}

/// Gives a run the branch of this record. One that was saved from `--dry-run` names the branch of
/// the record that it was made for.
fn give_own_branch(json: &mut Value, record: &str) {
    let Some(Value::String(branch)) = json.pointer_mut("/workspace/branch") else { return };
    let is_record = |name: &str| name.len() == 10 && name.bytes().all(|it| it.is_ascii_hexdigit());
    if let Some((login, _)) = branch.rsplit_once('/').filter(|(_, name)| is_record(name)) {
        *branch = format!("{login}/{}", short(record));
    }
}

/// A unit's branch outlasts its run, so a later run keeps the base that the branch came from.
fn set_base(hub: &Hub, json: &mut Value, request: &RunRequest, login: &str) -> Result<()> {
    let workspace = &json["workspace"];
    let from = match request.options.base.as_deref().map(str::trim) {
        Some(base) => hub.open_leaves(base).map(|_| Some(base.to_owned()))?,
        None if workspace["from"].is_null() && workspace["branch"].is_string() => {
            hub.unit(request.record, login)?.and_then(|unit| unit.run()?.workspace.from.clone())
        }
        None => None,
    };
    if let Some(from) = from {
        merge(json, &json!({"workspace": {"from": from}}));
    }
    Ok(())
}

fn add_options(hub: &Hub, json: &mut Value, options: &Options) -> Result<()> {
    if let Some(check) = &options.check {
        merge(json, &json!({"closing": {"check": check}}));
    }
    for record in &options.after {
        merge(json, &json!({"after": [record_in(hub, "after", record)?]}));
    }
    if let Some(runner) = &options.escalate {
        json["escalate"] = json!(runner);
    }
    for assignment in &options.handoff {
        let (login, runner) = assignment.split_once('=').unwrap_or((assignment, LOCAL));
        merge(json, &json!({"handoff": {login: runner}}));
    }
    Ok(())
}

fn apply<'a>(json: &mut Value, mut assignments: impl Iterator<Item = &'a String>) -> Result<()> {
    assignments
        .try_for_each(|assignment| set(json, assignment))
        .map_err(|why| Error::bad_input(why, "write it as `--set FIELD=JSON`"))
}

fn missing(template: &str, name: &str) -> Error {
    let is_own_option = ["program", "model"].contains(&name);
    let option =
        if is_own_option { format!("--{name} …") } else { format!("--value {name}=…") };
    let message = format!("the template `{template}` needs the value `{name}`");
    Error::bad_input(message, format!("give it with `{option}`"))
}

/// Reads a run back as a node will, so that a mistake is caught before anything is posted.
pub(crate) fn finish(json: Value) -> Result<Expanded> {
    let hint = "correct it; `ocx2 help protocol` lists the fields";
    if json.to_string().len() > MESSAGE_BYTES {
        return Err(Error::bad_input("the run is larger than 1 MiB", "make it smaller"));
    }
    if let Some(Err(why)) = message::Parts::of(&message::entry("", &json)).json {
        return Err(Error::bad_input(why, hint));
    }
    let run = message::read_run(&json).map_err(|why| Error::bad_input(why, hint))?;
    Ok(Expanded { json, run, made: None })
}
