//! The tool `check`, which runs set-up and the project's check.

use ocx2_protocol::report::{Check, Unfinished};
use ocx2_protocol::signal::CI_TAG;
use ocx2_runners::edit::splice;

use crate::base::files;
use crate::base::threads::meanwhile;
use crate::confine::admit::admit;
use crate::confine::sandbox::RunSandbox;
use crate::hub::unit_folder::UnitFolder;
use crate::template::{self, Options, RunRequest, Template};
use crate::tools::common::prelude::*;
use crate::turn::check::{Checked, Checker};
use crate::turn::fault::Cause;
use crate::turn::missing;
use crate::workspace::snapshot::Snapshot;

/// Runs set-up and the project's check, in a fresh sandbox.
///
/// At the terminal it checks the main branch. In a turn it checks the files as they are now, as
/// the turn's end will, and first fetches any dependency that was added to a manifest.
#[derive(Deserialize, JsonSchema)]
pub struct RunCheck {
    /// In a turn: a file to try an edit in. Only the check's copy is changed.
    pub path: Option<String>,
    /// The text to replace in it.
    pub old: Option<String>,
    /// The text to put in its place.
    pub new: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct CheckResult {
    #[serde(flatten)]
    pub check: Check,
    /// Why it did not pass, and what to do about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// The output has been on the terminal already.
    #[serde(skip)]
    was_shown: bool,
}

impl RunCheck {
    fn try_edit(&self, hub: &Hub, snapshot: &mut Snapshot) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let wrong = |why: String| Error::bad_input(format!("{path}: {why}"), "correct the call");
        let file = snapshot.files.get(path).cloned().ok_or_else(|| wrong("no such file".into()))?;
        let text = String::from_utf8(snapshot.content(&hub.repo, &file.hash)?);
        let text = text.map_err(|_| wrong("it is not text".into()))?;
        let new = self.new.as_deref().ok_or_else(|| wrong("`new` is missing".into()))?;
        let spliced = splice(&text, self.old.as_deref(), new).map_err(wrong)?;
        snapshot.put(path, file.mode, spliced.text.into_bytes());
        Ok(())
    }

    fn in_turn(&self, call: &Call) -> Result<Checked> {
        let (turn, hub) = (call.turn()?, call.hub()?);
        let unnamed = || Error::unavailable("this run names no check", "do without it");
        let command = turn.sandbox.run.closing.check.as_ref().ok_or_else(unnamed)?;
        // The turn is not idle while it waits for a long check.
        meanwhile(
            || turn.sandbox.touch(),
            || turn.check_now(hub, command, |snapshot| self.try_edit(hub, snapshot)),
        )
    }

    fn on_main_branch(&self, call: &Call, shows_output: bool) -> Result<Checked> {
        let hub = call.hub()?;
        call.require_need(Need::Trusted)?;
        if self.path.is_some() || self.old.is_some() || self.new.is_some() {
            return Err(Error::bad_input(
                "an edit can be tried only during an agent's turn",
                "leave it out",
            ));
        }
        let unnamed = || {
            Error::bad_input("the hub has no check", "name one with `ocx2 settings check=COMMAND`")
        };
        let command = hub.settings()?.check.ok_or_else(unnamed)?;
        let (template, options) = (&Template::named(hub, CI_TAG)?, &Options::default());
        let request = RunRequest { template, record: "", login: None, runner: None, options };
        let run = template::expand(hub, &request)?.run;
        admit(hub, "", &run)?;
        let unit_folder = UnitFolder(hub.folder.join("trial"));
        let _one_at_a_time = files::lock(&unit_folder.0.join("lock"))?;
        let sandbox = RunSandbox::new(hub, unit_folder, "", run)?;
        if let Some(fault) = missing::fault(&sandbox)? {
            return Ok(Checked::not_set_up(&command, fault));
        }
        let tip = Snapshot::of(&hub.repo, &hub.repo.main_tip()?)?;
        let check = Checker { hub, sandbox: &sandbox, snapshot: &tip, command: &command };
        sandbox.live.serve(&sandbox.unit_folder, shows_output, || check.run())
    }
}

impl Tool for RunCheck {
    const SPEC: Spec = Spec::new("check", HelpGroup::SetUp, Need::Nothing, Effect::Reads)
        .on(&[Surface::Terminal, Surface::Gate])
        .everyday()
        .for_small_models()
        .for_helpers();
    type Output = CheckResult;

    fn run(self, call: &Call) -> Result<CheckResult> {
        let was_shown = call.is_watched() && !call.is_json;
        let Checked { check, fault, .. } = match call.surface {
            Surface::Terminal => self.on_main_branch(call, was_shown)?,
            _ => self.in_turn(call)?,
        };
        let why = fault.filter(|fault| fault.cause != Cause::Red).map(|fault| {
            let next = match fault.cause {
                Cause::NeedsApproval(_) => {
                    " Undo that edit, or end your turn, and a person is asked to approve it."
                }
                _ => "",
            };
            format!("{}.{next}", fault.sentence)
        });
        Ok(CheckResult { check, why, was_shown })
    }

    fn show(CheckResult { check, why, was_shown }: &CheckResult) -> Option<String> {
        let output = Some(check.tail.clone()).filter(|tail| !tail.is_empty() && !was_shown);
        let ending = format!("The check `{}` {}.", check.command, check.ending());
        let is_said = |_: &String| why.as_ref().is_some_and(|why| why.starts_with("The check"));
        let lines = [output, why.clone(), Some(ending).filter(|it| !is_said(it))];
        Some(Vec::from_iter(lines.into_iter().flatten()).join("\n"))
    }

    fn failure(CheckResult { check, .. }: &CheckResult) -> Option<Kind> {
        let could_not_run = check.unfinished == Some(Unfinished::CouldNotRun);
        (!check.passed).then_some(if could_not_run { Kind::Unavailable } else { Kind::Failed })
    }
}
