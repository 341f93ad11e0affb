//! What this node can really run, for `list runners`.

use std::os::unix::fs::MetadataExt;

use ocx2_protocol::run::Run;
use ocx2_protocol::text::summary;
use ocx2_runners::{Runner, models};
use ocx2_sandbox::Ending;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::{known, with_program};
use crate::base::error::Result;
use crate::base::files;
use crate::confine::sandbox::{RunSandbox, SandboxCommand};
use crate::hub::Hub;
use crate::hub::unit_folder::UnitFolder;
use crate::node::host;

const VERSION_SECONDS: u64 = 60;

#[derive(Serialize, JsonSchema)]
pub(crate) struct RunnerView {
    pub name: String,
    pub usable: bool,
    pub installed: bool,
    /// As its program prints it, in a sandbox.
    pub version: Option<String>,
    /// Whether the login has a key or a sign-in for it that has not been refused. Null if it needs none.
    signed_in: Option<bool>,
    /// Those that the node has fetched, or that the runner's endpoint serves.
    pub models: Vec<String>,
    /// Those of the node's whose server is running now.
    pub serving: Vec<String>,
    /// Those that `ocx2 model NAME` can fetch.
    fetchable: Vec<String>,
    pub about: String,
    /// What would make it usable.
    pub needs: Option<String>,
}

pub(crate) fn survey(hub: &Hub, login: &str) -> Result<Vec<RunnerView>> {
    Ok(known::all(hub)?.into_iter().map(|runner| RunnerView::of(hub, runner, login)).collect())
}

impl RunnerView {
    fn of(hub: &Hub, runner: Runner, login: &str) -> Self {
        let is_node_served = known::serves_its_model(&runner) && runner.endpoint.is_none();
        let own = if is_node_served { models::list(&hub.node.models()) } else { Vec::new() };
        let names = |wanted: fn(&models::Listed) -> bool| -> Vec<String> {
            own.iter().filter(|it| wanted(it)).map(|it| it.name.clone()).collect()
        };
        let served = known::served(hub, &runner, login);
        let (installed, access) =
            (known::require_installed(&runner), known::access(hub, &runner, login));
        let access = access.and_then(|way| {
            way.iter().try_for_each(|way| known::require_not_lapsed(hub, &runner, login, way))?;
            Ok(way)
        });
        let fetched = known::require_model(hub, &runner, None);
        let lacks = [
            installed.as_ref().err(),
            access.as_ref().err(),
            fetched.as_ref().err(),
            served.as_ref().err(),
        ];
        let needs = lacks.into_iter().flatten().next().map(|error| error.hint.clone());
        Self {
            usable: needs.is_none(),
            installed: installed.is_ok(),
            version: version(hub, &runner),
            signed_in: access.map_or(Some(false), |way| way.map(|_| true)),
            models: [names(|it| it.bytes.is_some()), served.unwrap_or_default()].concat(),
            serving: names(|it| it.serving),
            fetchable: names(|it| it.bytes.is_none()),
            needs,
            name: runner.name,
            about: runner.about,
        }
    }

    pub(crate) fn show(&self) -> String {
        let state = match (self.installed, self.signed_in) {
            (false, _) => "not installed",
            (_, Some(false)) => "not signed in",
            (_, Some(true)) if self.usable => "ready, signed in",
            _ if self.usable => "ready",
            _ => "not ready",
        };
        let joined = |names: &[String]| Some(names.join(", ")).filter(|it| !it.is_empty());
        let details = [
            ("version", self.version.clone()),
            ("models", joined(&self.models)),
            ("serving", joined(&self.serving)),
            ("can fetch", joined(&self.fetchable)),
            ("next", self.needs.clone()),
        ];
        let line = |(label, text): (&str, Option<String>)| Some(format!("  {label}: {}\n", text?));
        let details: String = details.into_iter().filter_map(line).collect();
        format!("{}: {state}\n  {}\n{details}", self.name, self.about)
    }
}

/// The program's version. It is asked once for each build of the program, since some take seconds
/// to answer.
fn version(hub: &Hub, runner: &Runner) -> Option<String> {
    let program = host::which(known::program(runner).filter(|_| !runner.version.is_empty())?)?;
    let file = program.metadata().ok()?;
    let build = json!([program, file.ino(), file.ctime(), file.len(), runner.version]);
    let folder = hub.node.folder.join("versions");
    let note = folder.join(&ocx2_fossil::hash(build.to_string().as_bytes())[..16]);
    files::read_cached(&note).or_else(|| {
        let version = ask_version(hub, runner, &folder).ok()??;
        files::write_cached(&note, &version).ok();
        Some(version)
    })
}

fn ask_version(hub: &Hub, runner: &Runner, folder: &std::path::Path) -> Result<Option<String>> {
    let run = json!({
        "login": "agent",
        "process": {"command": runner.version, "env": {"PATH": "$$path$$", "HOME": "$$home$$"}},
        "limits": {"seconds": VERSION_SECONDS, "output_bytes": 1 << 20},
    });
    let run: Run = serde_json::from_value(with_program(runner, run, None))?;
    files::make_folder(folder)?;
    let scratch = tempfile::tempdir_in(folder)?;
    let sandbox = RunSandbox::new(hub, UnitFolder(scratch.path().into()), "", run)?;
    let (tree, home, run) = (sandbox.unit_folder.tree(), sandbox.unit_folder.home(), &sandbox.run);
    let command = SandboxCommand::new(&run.process.command, &tree, &home, &run.sandbox.network);
    let (ending, log) = sandbox.run(command)?;
    let said = log.tail();
    let lines = || said.lines().filter(|line| line.contains(|it: char| it.is_ascii_digit()));
    let line = lines().find_map(|line| line.strip_prefix("version:")).or(lines().next());
    Ok(line.filter(|_| ending == Ending::Exited(0)).map(summary))
}
