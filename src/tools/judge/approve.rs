//! The tool `approve`, which accepts a proposal or lets a unit take its next turn.

use ocx2_protocol::escape;
use ocx2_protocol::signal::Signal;
use ocx2_protocol::unit::Approval;

use crate::hub::push::Push;
use crate::hub::records::Record;
use crate::hub::waits::WaitReason;
use crate::review::lander::start_lander;
use crate::review::proposals::{Decided, Terms, decide};
use crate::session::asked;
use crate::template::Options;
use crate::tools::common::prelude::*;

/// Accepts an agent's proposal, or lets a unit take its next turn under manual autonomy.
///
/// Given a record, it approves the turns that wait there, or else all of its open proposals.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Approve {
    /// A proposal's entry, or a record.
    pub record: String,
    /// Only what this login asks for.
    pub login: Option<String>,
    /// Turn the proposal down instead.
    #[serde(default)]
    pub reject: bool,
    /// Your reasons, for the record.
    #[serde(default)]
    #[schemars(extend("x-prose" = "lines"))]
    pub note: String,
    /// The runner of an agent that this launches. Default: the hub's, or the proposer's.
    pub runner: Option<String>,
    /// The shell line that the runner `command` runs.
    pub program: Option<String>,
    /// `FIELD=JSON` for that agent's run.
    #[serde(default)]
    pub set: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Approved {
    pub record: String,
    /// The logins whose next turn may start.
    pub turns: Vec<String>,
    pub proposals: Vec<Decided>,
}

impl Approve {
    fn approve_turns(&self, call: &Call, record: &Record) -> Result<Vec<String>> {
        let (hub, by, mut logins) = (call.hub()?, call.user()?, Vec::new());
        let mut push = Push::from(&by);
        for unit in hub.units_on(&record.hash)? {
            let asks = unit.approval == Approval::Asked
                || hub.wait_reason(&unit)? == Some(WaitReason::Approval);
            if asks && self.login.as_ref().is_none_or(|login| *login == unit.login) {
                let text = format!("Approved the next turn of `{}`. {}", unit.login, self.note);
                let said = Signal::Approve { login: unit.login.clone() };
                hub.signed_entry(&mut push, record, escape::markdown(&text).trim_end(), &said)?;
                logins.push(unit.login);
            }
        }
        if !logins.is_empty() {
            hub.require_autonomy(&by, "approve a turn")?;
            hub.send(&push)?;
            asked::nudge(hub, &record.hash)?;
        }
        Ok(logins)
    }
}

impl Tool for Approve {
    const SPEC: Spec = Spec::new("approve", HelpGroup::Judge, Need::Trusted, Effect::Writes)
        .everywhere()
        .words(&["record", "login"])
        .on_first_page();
    type Output = Approved;

    fn run(self, call: &Call) -> Result<Approved> {
        let (hub, record) = (call.hub()?, call.writable_record(&self.record)?);
        call.require_person("approve or reject")?;
        let named = hub.proposal(&self.record)?;
        let for_turns = named.is_none() && !self.reject;
        let turns = if for_turns { self.approve_turns(call, &record)? } else { Vec::new() };

        let proposals = match named {
            Some(proposed) => vec![proposed],
            None if !turns.is_empty() => Vec::new(),
            None => hub.open_proposals_on(&record.hash, self.login.as_deref())?,
        };
        if turns.is_empty() && proposals.is_empty() {
            return Err(Error::bad_input(
                format!("nothing on {} waits for that", short(&record.hash)),
                "`ocx2 queue` lists what waits; `ocx2 stop RECORD LOGIN` turns down a turn",
            ));
        }
        let options = Options { program: self.program, set: self.set, ..Options::default() };
        let terms = (!self.reject).then_some(Terms { runner: self.runner, options });
        let (by, note) = (call.user()?, escape::markdown(self.note.trim()));
        let decided = proposals.iter().map(|it| decide(hub, it, &by, terms.as_ref(), &note));
        let proposals = decided.collect::<Result<_>>()?;
        start_lander(hub)?;
        Ok(Approved { record: record.hash, turns, proposals })
    }

    fn show(it: &Approved) -> Option<String> {
        let turns = it.turns.iter().map(|login| format!("`{login}` may take its next turn.\n"));
        let proposals = it.proposals.iter().map(|it| {
            let word = if it.accepted { "Accepted" } else { "Rejected" };
            let ticket = it.ticket.as_ref().map(|it| format!(" Opened {}.", short(it)));
            let agent = it.login.as_ref().map(|login| format!(" `{login}` is launched."));
            let rest: String = ticket.into_iter().chain(agent).collect();
            format!("{word} {}.{rest}\n", short(&it.proposal))
        });
        Some(turns.chain(proposals).collect())
    }
}
