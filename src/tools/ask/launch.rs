//! The tool `launch`, which opens a ticket and starts an agent on it.

use crate::hub::records::RecordKind;
use crate::session::asked::Asked;
use crate::session::slots::priority_named;
use crate::template::{Expanded, Options, RunRequest, Template};
use crate::tools::common::asking::{self, OrRun, template_from, text_for, title_for};
use crate::tools::common::attaching::Attaching;
use crate::tools::common::prelude::*;
use crate::tools::common::views::announcement;
use crate::tools::common::waiting::{self, Waited};

/// Opens a ticket with your text and puts an agent to work on it.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Launch {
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
    /// The agent program. Default: the first usable one. `A,B` makes one try with each.
    pub runner: Option<String>,
    /// How many agents try the task, each by itself. At most one of them lands.
    pub tries: Option<usize>,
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
pub(crate) struct Launched {
    #[serde(flatten)]
    pub asked: Asked,
    #[serde(flatten)]
    pub waited: Option<Waited>,
    /// With several tries: the runs after the first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    other_tries: Vec<Asked>,
}

const MOST_TRIES: usize = 16;

impl Launch {
    /// One for each try. Several runners take the tries in turn.
    fn runners(&self) -> Result<Vec<Option<&str>>> {
        let named = self.runner.iter().flat_map(|it| it.split(',')).map(str::trim);
        let named = Vec::from_iter(named.filter(|name| !name.is_empty()));
        let least = named.len().max(1);
        let count = self.tries.unwrap_or(least);
        if !(least..=MOST_TRIES).contains(&count) {
            let hint = format!("ask for 1 to {MOST_TRIES}, and for at least one for each runner");
            return Err(Error::bad_input(format!("there cannot be {count} tries"), hint));
        }
        Ok((0..count).map(|place| named.get(place % least).copied()).collect())
    }

    /// The run of each try. The first has the usual login, and the others add their number to it.
    fn runs(&self, call: &Call, template: &Template, record: &str) -> Result<Vec<Expanded>> {
        let expand = |login: Option<&str>, runner: Option<&str>, options: &Options| {
            asking::expand(call, &RunRequest { template, record, login, runner, options })
        };
        let runners = self.runners()?;
        let first = expand(self.login.as_deref(), runners[0], &self.options)?;
        if runners.len() == 1 {
            return Ok(vec![first]);
        }
        let login = |place: usize| match place {
            0 => first.run.login.clone(),
            _ => format!("{}-{}", first.run.login, place + 1),
        };
        let mut runs = Vec::<Expanded>::new();
        for (place, runner) in runners.iter().enumerate() {
            let rivals = Vec::from_iter((0..runners.len()).filter(|it| *it != place).map(login));
            let mut options = self.options.clone();
            options.set.push(format!("rivals={}", serde_json::json!(rivals)));
            let own = expand(Some(&login(place)), *runner, &options)?;
            let branch = &own.run.workspace.branch;
            if branch.is_none() || runs.iter().any(|it| it.run.workspace.branch == *branch) {
                return Err(Error::bad_input(
                    "each try needs a branch of its own",
                    "use a template such as `agent`, whose `workspace.branch` has `$$login$$` in it",
                ));
            }
            runs.push(own);
        }
        Ok(runs)
    }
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
        let mut others = self.runs(call, &template, &target.record.hash)?;
        let mut expanded = others.remove(0);
        let text = text_for(&template, &self.text, &mut expanded);
        if self.options.dry_run {
            return Ok(OrRun::dry(expanded));
        }
        let (hub, mut push) = (call.hub()?, asking::push_of(call)?);
        others.iter().try_for_each(|other| target.check(hub, other))?;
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
        let asked = target.start(hub, push, text, &expanded)?;
        target.is_new = false;
        let mut other_tries = Vec::new();
        for mut other in others {
            let text = text_for(&template, &self.text, &mut other);
            other_tries.push(asking::start(call, &target, text, &other)?);
        }
        let mut waited = None;
        if self.wait {
            call.progress(&announced(&asked, &other_tries));
            let login = other_tries.is_empty().then_some(&*asked.login);
            let mut all = waiting::until_settled(call, &target.record, login, None)?;
            // One try that commits is enough.
            if login.is_none() && hub.units_on(&asked.record)?.iter().any(|it| it.checkin.is_some())
            {
                all.failure = None;
            }
            waited = Some(all);
        }
        Ok(OrRun::Done(Launched { asked, waited, other_tries }))
    }

    fn show(output: &Self::Output) -> Option<String> {
        output.show(|Launched { asked, waited, other_tries }| {
            Some(match waited {
                Some(waited) if other_tries.is_empty() => waited.show(),
                Some(_) => format!(
                    "The tries have ended: `ocx2 standing {}` compares them.",
                    short(&asked.record)
                ),
                None => announced(asked, other_tries),
            })
        })
    }

    fn failure(output: &Self::Output) -> Option<Kind> {
        output.done()?.waited.as_ref()?.failure
    }
}

fn announced(first: &Asked, others: &[Asked]) -> String {
    let logins = Vec::from_iter(others.iter().map(|it| format!("`{}`", it.login))).join(", ");
    match others {
        [] => announcement(first),
        _ => format!("{}\nThe other tries: {logins}.", announcement(first).trim_end()),
    }
}
