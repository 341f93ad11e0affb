//! The tool `automate`, which sets up a reviewer, CI and automatic landing.

use ocx2_protocol::NODE_LOGIN;
use ocx2_protocol::evidence::NEW_TESTS_TAG;
use ocx2_protocol::run::Run;
use ocx2_protocol::signal::CI_TAG;
use ocx2_protocol::unit::Unit;

use crate::hub::settings::Settings;
use crate::session::asked::Target;
use crate::template::{Expanded, Options, RunRequest, Template};
use crate::tools::common::asking;
use crate::tools::common::prelude::*;

/// Sets up a reviewer, CI and automatic landing, so that agents' work lands with nobody there.
///
/// It also has each check-in's new tests run on the main branch's code, to see what they prove.
/// A reviewer or a CI that is already at work is kept. `ocx2 settings auto_land=false` turns
/// automatic landing off again.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Automate {
    /// The reviewer's agent program. Default: the first usable one.
    pub runner: Option<String>,
    /// The model that the reviewer uses.
    pub model: Option<String>,
    /// A model server of your own for the reviewer, such as `http://127.0.0.1:11434`.
    pub endpoint: Option<String>,
    /// A shell line that reviews in place of an agent, and prints `pass` or `fail: NOTE`.
    pub program: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Automated {
    pub reviewer: Judge,
    pub ci: Judge,
    /// It tags check-ins `new-tests`.
    pub evidence: Judge,
    /// What must still happen before anything lands by itself.
    pub next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Judge {
    /// The record that holds its reports.
    pub record: String,
    pub login: String,
    /// False if it was already at work.
    pub is_new: bool,
}

enum Plan {
    Keep(Judge),
    Start(Box<(Target, Expanded)>),
}

impl Plan {
    /// Fails, having written nothing, if the node would not take the run.
    fn new(
        call: &Call,
        at_work: Option<&Unit>,
        (template, title): (&str, &str),
        runner: Option<&str>,
        options: &Options,
    ) -> Result<Self> {
        if let Some(Unit { record, login, .. }) = at_work {
            let (record, login) = (record.clone(), login.clone());
            return Ok(Self::Keep(Judge { record, login, is_new: false }));
        }
        let (hub, target) = (call.hub()?, asking::on_new_ticket(call, title)?);
        let (template, record) = (&Template::named(hub, template)?, &target.record.hash);
        let request = RunRequest { template, record, login: None, runner, options };
        let expanded = asking::expand(call, &request)?;
        target.check(hub, &expanded)?;
        Ok(Self::Start(Box::new((target, expanded))))
    }

    fn carry_out(self, call: &Call) -> Result<Judge> {
        let (target, expanded) = match self {
            Self::Keep(judge) => return Ok(judge),
            Self::Start(planned) => *planned,
        };
        let asked = asking::start(call, &target, "", &expanded)?;
        Ok(Judge { record: asked.record, login: asked.login, is_new: true })
    }
}

impl Tool for Automate {
    const SPEC: Spec = Spec::new("automate", HelpGroup::SetUp, Need::Admin, Effect::Writes);
    type Output = Automated;

    fn run(self, call: &Call) -> Result<Automated> {
        let (hub, Self { runner, model, endpoint, program }) = (call.hub()?, self);
        hub.require_own_file()?;
        if hub.settings()?.check.is_none() {
            return Err(Error::refused(
                "the hub names no check, and nothing lands unchecked",
                "name one with `ocx2 settings check=LINE`",
            ));
        }
        let mut at_work = hub.followers(ocx2_protocol::unit::CHECKINS)?;
        at_work.retain(|unit| !unit.stopped);
        // A verifier gives verdicts too, but only on its own record's check-ins.
        let reviewer = at_work.iter().find(|unit| {
            let is_for_all = |glob: &String| !glob.contains(short(&unit.record));
            unit.run().is_some_and(|run| {
                run.closing.verdict
                    && run.subscriptions.iter().flat_map(|it| &it.branch).any(is_for_all)
            })
        });
        let tagging = |tag| {
            let has_it = |run: &Run| run.closing.tag.as_deref() == Some(tag);
            at_work.iter().find(|unit| unit.run().is_some_and(has_it))
        };
        let options = Options { model, endpoint, program, ..Options::default() };
        let reviewer =
            Plan::new(call, reviewer, ("review", "Reviews"), runner.as_deref(), &options)?;
        let plain = &Options::default();
        let ci = Plan::new(call, tagging(CI_TAG), (CI_TAG, "CI"), None, plain)?;
        let evidence =
            Plan::new(call, tagging(NEW_TESTS_TAG), ("evidence", "Evidence"), None, plain)?;
        // The evidence run starts first, so that the reviewer gets its findings on waiting check-ins.
        let evidence = evidence.carry_out(call)?;
        let (reviewer, ci) = (reviewer.carry_out(call)?, ci.carry_out(call)?);
        hub.change_settings(|before| {
            Ok(Settings { auto_land: true, needs_ci: true, ..before.clone() })
        })?;
        let is_up = hub.dispatcher().poke();
        let next = match hub.require_autonomy(NODE_LOGIN, "land") {
            Err(refusal) => Some(refusal.explained()),
            Ok(()) => (!is_up).then(|| "start the hub with `ocx2 up`".into()),
        };
        Ok(Automated { reviewer, ci, evidence, next })
    }

    fn show(Automated { reviewer, ci, evidence, next }: &Automated) -> Option<String> {
        let line = |Judge { record, login, is_new }: &Judge, does: &str| {
            let already = if *is_new { "" } else { " already" };
            format!("`{login}`{already} {does}, and reports on {}.\n", short(record))
        };
        Some(format!(
            "{}{}{}A check-in that passes review and CI lands by itself. `ocx2 queue` shows what needs you.{}",
            line(reviewer, "reviews agents' check-ins"),
            line(ci, "checks new check-ins"),
            line(evidence, "runs their new tests on the main branch's code"),
            next.as_ref().map(|next| format!("\nNext: {next}")).unwrap_or_default(),
        ))
    }
}
