//! The tool `doctor`, which tries each thing that ocx2 needs.

use crate::node::Node;
use crate::node::policy::Policy;
use crate::releases::doctor::{self, Check, Status};
use crate::tools::common::prelude::*;

/// Tries each thing that ocx2 needs, and gives the fix for each that fails.
///
/// With no hub named it tries the host and the node alone. Exit code 4 means that something failed.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Doctor {
    /// First put right what is ocx2's own: key files' modes, the hub's journal mode, missing
    /// logins and the extension's scripts.
    pub fix: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Examined {
    /// No check failed.
    pub ok: bool,
    pub checks: Vec<Check>,
}

impl Tool for Doctor {
    const SPEC: Spec =
        Spec::new("doctor", HelpGroup::SetUp, Need::Nothing, Effect::Reads).slow().on_first_page();
    type Output = Examined;

    fn run(self, call: &Call) -> Result<Examined> {
        let (mut checks, folder) = (doctor::of_host(), Node::named_folder()?);
        // Opening a node makes it. So if there is none yet, a temporary one is tried instead.
        let is_made = self.fix || Policy::path(&folder).exists();
        let stand_in = (!is_made).then(tempfile::tempdir).transpose()?;
        match Node::at(stand_in.as_ref().map_or(folder, |it| it.path().into())) {
            Ok(node) => checks.extend(self.examine(call, &node)?),
            Err(error) => checks.push(Check::of("node", Err(error))),
        }
        Ok(Examined { ok: checks.iter().all(|check| check.ok), checks })
    }

    fn show(examined: &Examined) -> Option<String> {
        let line = |check: &Check| {
            let word = match check.status {
                Status::Ok => "ok  ",
                Status::Warn => "warn",
                Status::Fail => "FAIL",
            };
            let name = format!("{} {}", check.code, check.subject.as_deref().unwrap_or_default());
            let fix = check.fix.iter().map(|fix| format!("{:24}Fix: {fix}\n", ""));
            format!("{word} {name:18} {}\n{}", check.detail, fix.collect::<String>())
        };
        Some(examined.checks.iter().map(line).collect())
    }

    fn failure(examined: &Examined) -> Option<Kind> {
        (!examined.ok).then_some(Kind::Unavailable)
    }
}

impl Doctor {
    fn examine(&self, call: &Call, node: &Node) -> Result<Vec<Check>> {
        let path =
            Some(call.repository_path(node)).filter(|it| it.is_ok() || call.repository.is_some());
        let hub = path.map(|path| Hub::open(node.clone(), &path?));
        if self.fix {
            let hub = hub.as_ref().and_then(|hub| hub.as_ref().ok());
            if hub.is_some_and(|hub| hub.require_own_file().is_ok()) {
                call.require_need(Need::Admin)?;
            }
            doctor::mend(node, hub, &call.table.extensions())?;
        }
        let mut checks = doctor::of_node(node);
        match hub {
            Some(Ok(hub)) => checks.extend(doctor::of_hub(&hub)),
            Some(Err(error)) => checks.push(Check::of("hub", Err(error))),
            None => {}
        }
        Ok(checks)
    }
}
