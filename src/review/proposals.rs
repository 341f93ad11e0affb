//! Proposals: what an agent asks for and may not do, and what follows when one is accepted.

use ocx2_protocol::run::Names;
use ocx2_protocol::signal::{SetUpRequest, Signal};
use ocx2_protocol::{NODE_LOGIN, escape, message, short};
use schemars::JsonSchema;
use serde::Serialize;

use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::hub::Hub;
use crate::hub::proposals::Proposed;
use crate::hub::push::Push;
use crate::hub::records::Record;
use crate::node::policy::Autonomy;
use crate::session::asked::{self, Target};
use crate::template::{self, Expanded, Options, RunRequest, Template, runner};

/// The most proposals that the policy accepts in a day. The agents that it launches can propose in
/// turn, so there must be a limit.
const ACCEPTED_A_DAY: i64 = 50;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Decided {
    pub proposal: String,
    pub accepted: bool,
    /// The ticket that was opened.
    pub ticket: Option<String>,
    /// The agent that was launched.
    pub login: Option<String>,
}

/// How the person who accepts would have the agent run.
#[derive(Default)]
pub(crate) struct Terms {
    pub runner: Option<String>,
    pub options: Options,
}

/// The hash of the ticket that a proposal opens. It follows from the proposal, so that a later
/// proposal's `after` can name the ticket.
fn ticket_hash(proposed: &Proposed) -> String {
    ocx2_fossil::hash(format!("ticket {}", proposed.entry).as_bytes())[..40].into()
}

pub(crate) fn decide(
    hub: &Hub,
    proposed: &Proposed,
    by: &str,
    terms: Option<&Terms>,
    note: &str,
) -> Result<Decided> {
    let _one_at_a_time = files::lock(&hub.folder.join("proposals.lock"))?;
    hub.refresh()?;
    if let Some(accepted) = hub.proposal(&proposed.entry)?.and_then(|now| now.accepted) {
        let word = if accepted { "accepted" } else { "rejected" };
        let message = format!("the proposal {} was already {word}", short(&proposed.entry));
        return Err(Error::refused(message, "`ocx2 queue` lists those that are open"));
    }
    let (proposal, accepted) = (proposed.entry.clone(), terms.is_some());
    let mut decided = Decided { proposal: proposal.clone(), accepted, ticket: None, login: None };
    let mut work = None;
    if let Some(terms) = terms {
        hub.require_autonomy(by, "accept a proposal")?;
        decided.ticket = proposed.asks.ticket.as_ref().map(|_| ticket_hash(proposed));
        work = work_for(hub, proposed, terms)?;
        decided.login = work.as_ref().and_then(|(_, run)| Some(run.as_ref()?.run.login.clone()));
    }
    let word = if accepted { "Accepted" } else { "Rejected" };
    let mut text = format!("{word} the proposal {}.", escape::link(&proposal));
    text.extend(decided.ticket.iter().map(|it| format!(" Opened {}.", escape::link(it))));
    text.extend(decided.login.iter().map(|login| format!(" `{login}` is launched.")));
    text.extend(Some(note).filter(|it| !it.is_empty()).map(|note| format!("\n\n{note}")));
    // The decision goes in one push with what it decides, so that no crash can part them.
    let mut push = Push::from(by);
    let decision = Signal::Decision { proposal, accepted };
    hub.signed_entry(&mut push, &proposed.record, &text, &decision)?;
    // The unit stopped to wait for this, so it is asked to go on.
    let waits = |request: &&SetUpRequest| accepted || request.checkin.is_none();
    if let Some(request) = proposed.asks.set_up.as_ref().filter(waits) {
        let next = if accepted { "Finish the work" } else { "Do without that" };
        let text =
            format!("{word}: {}. {next}. {note}", escape::markdown(&proposed.asks.described()));
        let (to, at) = (Names(vec![proposed.asks.login.clone()]), request.checkin.clone());
        let request = Signal::Request { to, at };
        hub.signed_entry(&mut push, &proposed.record, text.trim_end(), &request)?;
    }
    let (login, origin) = (&proposed.asks.login, escape::link(&proposed.record.hash));
    let task = format!("{}\n\nProposed by `{login}` on {origin}.", proposed.text);
    match work {
        Some((target, Some(run))) => drop(target.start(hub, push, &task, &run)?),
        Some((target, None)) => {
            // The task ends in a block of ours, so that the agent's text cannot become a message
            // under `by`'s name.
            let task = message::entry(&task, &Signal::Note { to: Names::default() });
            push.ticket(&target.record.hash, &target.record.title, &task)?;
            hub.send(&push)?;
        }
        None => hub.send(&push)?,
    }
    asked::nudge(hub, &proposed.record.hash).map(|()| decided)
}

/// The record that accepting opens or writes on, if there is one, and the run that goes there.
fn work_for(
    hub: &Hub,
    proposed: &Proposed,
    terms: &Terms,
) -> Result<Option<(Target, Option<Expanded>)>> {
    let target = match (&proposed.asks.ticket, &proposed.asks.launch) {
        (None, None) => return Ok(None),
        (None, _) if proposed.record.closed => {
            return Err(Error::refused("the ticket is closed", "reject the proposal"));
        }
        (None, _) => Target { record: proposed.record.clone(), is_new: false },
        (Some(title), _) => {
            let mut target = Target::new_ticket(title)?;
            target.record.hash = ticket_hash(proposed);
            if hub.find_record(&target.record.hash)?.is_some() {
                return Ok(None);
            }
            target
        }
    };
    let run =
        proposed.asks.launch.as_ref().map(|it| run_for(hub, proposed, it, &target.record, terms));
    Ok(Some((target, run.transpose()?)))
}

fn run_for(
    hub: &Hub,
    proposed: &Proposed,
    template: &str,
    record: &Record,
    terms: &Terms,
) -> Result<Expanded> {
    let template = Template::named(hub, template)?;
    let (mut runner, mut options) = (terms.runner.clone(), terms.options.clone());
    for name in &proposed.asks.after.0 {
        options.after.push(record_for(hub, name)?);
    }
    let is_named = runner.is_some() || options.program.is_some() || template.runner().is_some();
    let needs_one = template.fragment["process"]["command"].is_null();
    let proposer = hub.require_unit(&proposed.record.hash, &proposed.asks.login)?;
    if let Some(own) = proposer.run().filter(|_| needs_one && !is_named) {
        runner = hub.settings()?.runner.or(own.process.runner.clone());
        if runner.as_deref() == Some(runner::PROGRAM) {
            options.program = own.process.command.last().cloned();
        }
    }
    // A helper under a login that already works here would replace that unit's run.
    let taken: Vec<_> = hub.units_on(&record.hash)?.into_iter().map(|it| it.login).collect();
    let usual = template.login().unwrap_or("agent");
    let mut logins = [usual.to_owned()].into_iter().chain((2..).map(|n| format!("{usual}-{n}")));
    let login = logins.find(|login| !taken.contains(login));
    let (login, runner) = (login.as_deref(), runner.as_deref());
    let request =
        RunRequest { template: &template, record: &record.hash, login, runner, options: &options };
    template::expand(hub, &request)
}

/// The record that an `after` names: itself, or the ticket that an earlier proposal opened.
fn record_for(hub: &Hub, name: &str) -> Result<String> {
    match hub.proposal(name)? {
        None => Ok(name.into()),
        Some(earlier) if earlier.accepted == Some(true) => Ok(ticket_hash(&earlier)),
        Some(earlier) => Err(Error::refused(
            format!("it comes after the proposal {}, which is not accepted", short(&earlier.entry)),
            "approve that one first, or reject this one",
        )),
    }
}

/// With `auto_accept` and full autonomy, accepts what is open, oldest first. A proposal that meets
/// a fault stays open, with those that come after it, and the first such fault is returned.
/// A request about set-up is left to a person, since it gives an agent a way out of its sandbox.
pub(crate) fn accept_by_policy(hub: &Hub) -> Result<()> {
    if hub.node.policy.autonomy != Autonomy::Full || !hub.settings()?.auto_accept {
        return Ok(());
    }
    let is_spent =
        || hub.decisions_since(NODE_LOGIN, hub.now() - 86_400).map(|it| it >= ACCEPTED_A_DAY);
    if is_spent()? {
        return Ok(());
    }
    let (mut put_off, mut fault) = (Vec::<String>::new(), None);
    for proposed in hub.open_proposals()? {
        let is_put_off = |name: &String| put_off.iter().any(|entry| entry.starts_with(name));
        if is_spent()? || proposed.asks.after.0.iter().any(is_put_off) {
            put_off.push(proposed.entry);
        } else if let Err(error) = accept_or_reject(hub, &proposed) {
            put_off.push(proposed.entry);
            fault = fault.or(Some(error));
        }
    }
    fault.map_or(Ok(()), Err)
}

/// Accepts a proposal, and rejects it only if it cannot be done as it was asked. A busy hub or a
/// full disk may pass.
fn accept_or_reject(hub: &Hub, proposed: &Proposed) -> Result<()> {
    let rule = "By the setting `auto_accept`.";
    match decide(hub, proposed, NODE_LOGIN, Some(&Terms::default()), rule) {
        Err(error) if error.kind != Kind::Unavailable => {
            decide(hub, proposed, NODE_LOGIN, None, &escape::markdown(&error.explained())).map(drop)
        }
        decided => decided.map(drop),
    }
}
