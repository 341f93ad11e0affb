//! The tool `launch`, which opens a ticket and starts an agent on it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Kind, Result};
use crate::hub::records::RecordKind;
use crate::session::asked::Asked;
use crate::session::slots::priority_named;
use crate::template::{Options, RunRequest};
use crate::tools::common::asking::{self, OrRun, template_from, text_for, title_for};
use crate::tools::common::attaching::Attaching;
use crate::tools::common::call::Call;
use crate::tools::common::row::{Effect, HelpGroup, Need, Spec, Tool};
use crate::tools::common::views::announcement;
use crate::tools::common::waiting::{self, Waited};

/// Opens a ticket with your text and puts an agent to work on it.
#[derive(Deserialize, JsonSchema)]
pub struct Launch {
    /// `agent`, another from `list templates`, or a file, URL or wiki page that holds one.
    pub template: String,
    /// What is to be done.
    #[serde(default)]
    #[schemars(extend("x-prose" = "lines"))]
    pub text: String,
    /// Use this ticket or thread instead of a new ticket.
    pub record: Option<String>,
    /// The login that the work is done under; it is made if need be.
    pub login: Option<String>,
    /// The agent program. Default: the first usable one.
    pub runner: Option<String>,
    /// The ticket's place in line: `immediate`, `high`, `medium`, `low` or `zero`.
    pub priority: Option<String>,
    /// Wait for the report, and exit 1 if the work failed.
    #[serde(default)]
    pub wait: bool,
    #[serde(flatten)]
    pub files: Attaching,
    #[serde(flatten)]
    pub options: Options,
}

#[derive(Serialize, JsonSchema)]
pub struct Launched {
    #[serde(flatten)]
    pub asked: Asked,
    #[serde(flatten)]
    pub waited: Option<Waited>,
}

impl Tool for Launch {
    const SPEC: Spec = Spec::new("launch", HelpGroup::Ask, Need::Trusted, Effect::Writes)
        .everywhere()
        .everyday()
        .words(&["template", "text"])
        .terminal_only(&["wait", "attach"])
        .slow()
        .on_first_page();
    type Output = OrRun<Launched>;

    fn run(self, call: &Call) -> Result<Self::Output> {
        let files = self.files.read(call)?;
        let template = template_from(call, &self.template)?;
        let priority = self.priority.as_deref().map(priority_named).transpose()?;
        let mut target = self.record.as_ref().map_or_else(
            || asking::on_new_ticket(call, title_for(&template, &self.text)),
            |name| asking::on_record(call, name),
        )?;
        let (login, runner) = (self.login.as_deref(), self.runner.as_deref());
        let request = RunRequest {
            template: &template,
            record: &target.record.hash,
            login,
            runner,
            options: &self.options,
        };
        let mut expanded = asking::expand(call, &request)?;
        let text = text_for(&template, &self.text, &mut expanded);
        if self.options.dry_run {
            return Ok(OrRun::dry(expanded));
        }
        let mut push = asking::push_of(call)?;
        match priority {
            Some(_) if target.record.kind == RecordKind::Thread => {
                return Err(Error::bad_input("a thread has no priority", "leave `--priority` out"));
            }
            Some(priority) if target.is_new => target.record.priority = priority.into(),
            Some(priority) => {
                push.change_ticket(&target.record.hash, &[("priority", priority)], "")?;
            }
            None => {}
        }
        files.add_for_run(call, &mut push, &target)?;
        let asked = target.start(call.hub()?, push, text, &expanded)?;
        let mut waited = None;
        if self.wait {
            call.progress(&announcement(&asked));
            waited = Some(waiting::until_settled(call, &target.record, Some(&asked.login), None)?);
        }
        Ok(OrRun::Done(Launched { asked, waited }))
    }

    fn show(output: &Self::Output) -> Option<String> {
        output.show(|it| {
            Some(it.waited.as_ref().map_or_else(|| announcement(&it.asked), Waited::show))
        })
    }

    fn failure(output: &Self::Output) -> Option<Kind> {
        output.done()?.waited.as_ref()?.failure
    }
}
