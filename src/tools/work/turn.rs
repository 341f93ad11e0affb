//! Three ways to put a runner to work on a record: once, in the background, and in the foreground.

use ocx2_protocol::fragment::merge;
use serde_json::{Value, json};

use crate::base::fault;
use crate::hub::unit_folder::UnitFolder;
use crate::node::Node;
use crate::session::asked::{Asked, Target};
use crate::session::{self, Judged, Session};
use crate::template::{Expanded, Options, RunRequest, Template};
use crate::tools::common::asking::{self, OrRun};
use crate::tools::common::prelude::*;
use crate::tools::common::views::{UnitView, announcement, failure_of, show_report};
use crate::turn::ManualOptions;
use crate::turn::gate::Posted;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Work {
    /// A hash prefix or a URL.
    pub record: String,
    /// The login that the work is done under; it is made if need be.
    pub login: String,
    /// The agent program. Default: the first usable one.
    pub runner: Option<String>,
    #[serde(flatten)]
    pub options: Options,
}

const WORDS: &[&str] = &["record", "login", "runner"];

impl Work {
    fn expand(&self, call: &Call, more: &Value) -> Result<(Target, Expanded)> {
        let (hub, target) = (call.hub()?, asking::on_record(call, &self.record)?);
        let mut template = Template::named(hub, "agent")?;
        merge(&mut template.fragment, more);
        let (login, runner) = (Some(&*self.login), self.runner.as_deref());
        let (record, options) = (&target.record.hash, &self.options);
        let request = RunRequest { template: &template, record, login, runner, options };
        asking::expand(call, &request).map(|expanded| (target, expanded))
    }
}

/// Runs an agent for one turn in the foreground, and prints its report.
///
/// Later entries wait for the next `turn`. Exit code 1 means that the work failed.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct TakeTurn {
    #[serde(flatten)]
    work: Work,
}

impl Tool for TakeTurn {
    const SPEC: Spec =
        Spec::new("turn", HelpGroup::Work, Need::Trusted, Effect::Writes).words(WORDS);
    type Output = OrRun<Posted>;

    fn run(self, call: &Call) -> Result<Self::Output> {
        // No turn follows by itself, so a red check goes straight to the person.
        let once = json!({"process": {"manual": true}, "limits": {"attempts": 0}});
        let (hub, (target, expanded)) = (call.hub()?, self.work.expand(call, &once)?);
        if self.work.options.dry_run {
            return Ok(OrRun::dry(expanded));
        }
        if !hub.is_addressed(&expanded.run.node) || expanded.run.is_pooled() {
            return Err(Error::bad_input(
                "`turn` works on this node alone",
                "use `ocx2 start RECORD LOGIN` for another node or a pool",
            ));
        }
        target.check(hub, &expanded)?;
        let session = Session::open(hub, target.record.clone(), &expanded.run.login, call.table)?;
        let recovered =
            session.gate(hub).recover()?.filter(|posted| posted.report.outcome.takes_inputs());
        let unit = hub.unit(&target.record.hash, &session.login)?;
        let unit = unit
            .filter(|unit| unit.run() == Some(&expanded.run) && !unit.stopped && !unit.terminated);
        match (unit.map(|unit| unit.pending.is_empty()), recovered) {
            // The same command was cut off after its work was done.
            (Some(true), Some(posted)) => return Ok(OrRun::Done(posted)),
            (Some(false), _) => {}
            _ => drop(target.post(call.hub()?, asking::push_of(call)?, "", &expanded)?),
        }
        let unit = loop {
            if let Judged::Clear(unit) = session.judge_runs(hub)? {
                break *unit;
            }
        };
        let manual = ManualOptions { echo: call.is_watched(), ..ManualOptions::default() };
        let posted = session.take_turn(hub, unit.clone(), manual)?;
        drop(session);
        session::start_for_newer_run(hub, &unit).map(|()| OrRun::Done(posted))
    }

    fn show(output: &Self::Output) -> Option<String> {
        output.show(|it| Some(show_report(&it.text, &it.report)))
    }

    fn failure(output: &Self::Output) -> Option<Kind> {
        failure_of(output.done()?.report.outcome)
    }
}

/// Starts a session in the background, which takes a turn whenever the record has a new input.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Start {
    #[serde(flatten)]
    work: Work,
}

impl Tool for Start {
    const SPEC: Spec = Spec::new("start", HelpGroup::Work, Need::Trusted, Effect::Writes)
        .everywhere()
        .words(WORDS);
    type Output = OrRun<Asked>;

    fn run(self, call: &Call) -> Result<Self::Output> {
        let (target, expanded) = self.work.expand(call, &json!({}))?;
        if self.work.options.dry_run {
            return Ok(OrRun::dry(expanded));
        }
        asking::start(call, &target, "", &expanded).map(OrRun::Done)
    }

    fn show(output: &Self::Output) -> Option<String> {
        output.show(|asked| Some(announcement(asked)))
    }
}

/// Runs an agent on a record in the foreground, until it is stopped.
///
/// With a runner it first posts a run, as `start` does.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Serve {
    #[serde(flatten)]
    work: Work,
    /// If the unit already has a session, wake that one and leave.
    #[serde(default)]
    or_wake: bool,
}

impl Tool for Serve {
    const SPEC: Spec =
        Spec::new("serve", HelpGroup::Work, Need::Nothing, Effect::Writes).words(WORDS);
    type Output = OrRun<UnitView>;

    fn run(self, call: &Call) -> Result<Self::Output> {
        let Work { record, login, runner, options } = &self.work;
        let posts = runner.is_some() || options.program.is_some() || options.dry_run;
        if !posts && *options != Options::default() {
            return Err(Error::bad_input(
                "these options are for a new run, and no runner is named",
                "name a runner or give `--program`, or leave them out",
            ));
        }
        let session = if posts {
            call.require_need(Need::Trusted)?;
            let (target, expanded) = self.work.expand(call, &json!({}))?;
            if options.dry_run {
                return Ok(OrRun::dry(expanded));
            }
            target.check(call.hub()?, &expanded)?;
            let session = Session::open(call.hub()?, target.record.clone(), login, call.table)?;
            target.post(call.hub()?, asking::push_of(call)?, "", &expanded).map(|_| session)?
        } else {
            let hub = call.open_hub()?;
            let record = hub.record(record)?;
            let unit = hub.require_unit(&record.hash, login)?;
            fault::point("starting", "session");
            match Session::open(&hub, record, login, call.table) {
                Err(error)
                    if self.or_wake && error.kind == Kind::Refused && hub.knows_senders() =>
                {
                    UnitFolder::of(&hub, &unit.record, login).session().poke();
                    return Ok(OrRun::Done(UnitView::of(&hub, &unit)?));
                }
                Ok(_) if hub.has_gone_down() => return Ok(OrRun::Done(UnitView::of(&hub, &unit)?)),
                opened => opened?,
            }
        };
        // An idle session keeps no handle on the hub.
        let (node, record) = (Node::open()?, session.record.hash.clone());
        session.serve(&node.folder, &std::path::absolute(call.repository_path(&node)?)?)?;
        let hub = call.open_hub()?;
        Ok(OrRun::Done(UnitView::of(&hub, &hub.require_unit(&record, login)?)?))
    }

    fn show(output: &Self::Output) -> Option<String> {
        output.show(|unit| {
            let why = unit.why.as_ref().filter(|_| unit.state != "idle");
            Some(why.map(|why| format!("The session has ended: {why}.")).unwrap_or_default())
        })
    }
}
