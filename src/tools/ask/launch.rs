use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::asking::{Asked, OrRun, Target, template_from, text_for, title_for};
use crate::error::{Kind, Result};
use crate::protocol::short;
use crate::template::{self, Options, Wish};
use crate::tools::see::wait::{self, Waited};
use crate::tools::{Call, Effect, Job, Need, Spec, Tool};

/// Opens a ticket with your text and puts an agent to work on it.
#[derive(Deserialize, JsonSchema)]
pub struct Launch {
    /// `agent`, another from `list templates`, or a file, URL or wiki page that holds one.
    pub template: String,
    /// What is to be done.
    #[serde(default)]
    pub text: String,
    /// Use this ticket or thread instead of a new ticket.
    pub record: Option<String>,
    /// The login that the work is done under; it is made if need be.
    pub login: Option<String>,
    /// The agent program. Default: the first usable one.
    pub runner: Option<String>,
    /// Wait for the report, and exit 1 if the work failed.
    #[serde(default)]
    pub wait: bool,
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
    const SPEC: Spec = Spec::new("launch", Job::Ask, Need::Trusted, Effect::Writes)
        .everywhere()
        .everyday()
        .words(&["template", "text"])
        .terminal_only(&["wait"]);
    type Output = OrRun<Launched>;

    fn run(self, call: &Call) -> Result<Self::Output> {
        let hub = call.hub()?;
        let template = template_from(call, &self.template)?;
        let target = self.record.as_ref().map_or_else(
            || Target::ticket(call, title_for(&template, &self.text)),
            |name| Target::existing(call, name),
        )?;
        let (login, runner) = (self.login.as_deref(), self.runner.as_deref());
        let wish = Wish {
            template: &template,
            record: &target.record.hash,
            login,
            runner,
            options: &self.options,
        };
        let mut expanded = template::expand(hub, &wish)?;
        let text = text_for(&template, &self.text, &mut expanded);
        if self.options.dry_run {
            return Ok(OrRun::dry(expanded));
        }
        let asked = target.start(call, text, &expanded)?;
        let mut waited = None;
        if self.wait {
            call.progress(&announcement(&asked));
            waited = Some(wait::until_settled(call, &target.record, Some(&asked.login), None)?);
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

pub fn announcement(asked: &Asked) -> String {
    let runner = asked.runner.as_ref().map(|runner| format!(", with the runner `{runner}`"));
    let page = asked.url.as_ref().map(|url| format!("\n{url}"));
    format!(
        "`{}` works on {}{}.{}",
        asked.login,
        short(&asked.record),
        runner.unwrap_or_default(),
        page.unwrap_or_default()
    )
}
