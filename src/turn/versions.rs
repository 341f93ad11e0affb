//! The versions of the tools that a check ran with. `data/tool-versions.json` says how to ask each.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ocx2_protocol::run::Network;
use serde::Deserialize;

use super::check::Checker;
use crate::base::error::Result;
use crate::base::files;
use crate::change::rules::Expression;
use crate::confine::sandbox::{SandboxCommand, shell};
use crate::workspace::working::WorkingCopy;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tool {
    name: String,
    /// What shows, in the check, its script or the name of a set-up step, that the tool is used.
    when: Expression,
    line: String,
}

static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../data/tool-versions.json"))
        .expect("data/tool-versions.json is valid")
});

impl Checker<'_> {
    /// Asks in the check's own tree, since a project's files may choose the version.
    pub(super) fn tool_versions(&self, copy: &WorkingCopy) -> Result<BTreeMap<String, String>> {
        let Self { hub, sandbox, snapshot, command: check } = *self;
        let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
        let system = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
        let system =
            format!("{} {}", system.unwrap_or("Linux").trim_matches('"'), std::env::consts::ARCH);
        let mut versions = BTreeMap::from([
            ("ocx2".into(), env!("CARGO_PKG_VERSION").into()),
            ("system".into(), system),
        ]);
        let steps = sandbox.run.workspace.steps.iter().map(|step| step.name());
        let mut said = Vec::from_iter(steps.chain([check])).join("\n").to_lowercase();
        let words = check.split_whitespace().map(|word| word.trim_start_matches("./"));
        for script in words.filter_map(|word| snapshot.files.get(word)) {
            said += &format!("\n{}", files::decode(&snapshot.content(&hub.repo, &script.hash)?));
        }
        let used = Vec::from_iter(TOOLS.iter().filter(|tool| tool.when.0.is_match(&said)));
        if used.is_empty() {
            return Ok(versions);
        }
        let ask =
            |it: &&Tool| format!("echo \"{}=$({} 2>/dev/null | head -n 1)\"", it.name, it.line);
        let (line, none) =
            (shell(&Vec::from_iter(used.iter().map(ask)).join("\n")), Network::default());
        let (_, log) = sandbox.run(SandboxCommand::new(&line, &copy.tree, &copy.home, &none))?;
        let (output, redactor) = (log.tail(), sandbox.redactor());
        for (name, version) in output.lines().filter_map(|line| line.split_once('=')) {
            if !version.is_empty() && used.iter().any(|tool| tool.name == name) {
                versions.insert(name.into(), format!("{:.100}", redactor.text(version)));
            }
        }
        Ok(versions)
    }
}
