//! What `run MESSAGE` is about: a unit, and the run that the message is or came from.

use ocx2_protocol::message::{Message, Parts};
use ocx2_protocol::short;
use ocx2_protocol::unit::{Input, InputKind, Unit};

use crate::base::error::{Error, Result};
use crate::hub::Hub;
use crate::hub::records::Record;
use crate::hub::waits::WaitReason;
use crate::tools::common::call::Call;

pub(crate) struct Subject {
    pub record: Record,
    pub login: String,
    /// The full hash of what was named.
    pub message: String,
    /// The entry that holds the run.
    pub run: String,
    /// The check-in that a report's turn began at.
    base: Option<String>,
}

impl Subject {
    /// Finds the subject from a run's entry, a report's entry, or a record that has just one unit.
    pub(crate) fn find(call: &Call, name: &str) -> Result<Self> {
        let (hub, record) = (call.hub()?, call.writable_record(name)?);
        let entry = hub.entry(name).ok().filter(|entry| entry.record == record.hash);
        let text = entry.as_ref().map(|entry| hub.text(&entry.hash)).transpose()?;
        let hash = entry.map_or(record.hash.clone(), |entry| entry.hash);
        let (login, run, base) = match text.and_then(|text| Parts::of(&text).message()) {
            Some(Message::Run(run)) => (run.login, hash.clone(), None),
            Some(Message::BadRun { login, .. }) => (login, hash.clone(), None),
            Some(Message::Report(report)) => (report.login, report.run, report.base),
            Some(Message::Broken(why)) => {
                let message = format!("entry {} is a broken message: {why}", short(&hash));
                return Err(Error::bad_input(message, "correct it and post it again"));
            }
            _ if hash == record.hash => only_run(hub, &record)?,
            _ => {
                let message = format!("entry {} is neither a run nor a report", short(&hash));
                return Err(Error::bad_input(message, "name one of those, or the record"));
            }
        };
        Ok(Self { record, login, message: hash, run, base })
    }

    /// Fails unless this node may take the run now.
    pub(crate) fn check(&self, hub: &Hub, unit: Unit, is_by_hand: bool) -> Result<Unit> {
        let (record, login) = (short(&self.record.hash), &self.login);
        let posted = unit.runs.iter().find(|posted| posted.hash == self.run);
        let node = posted.map(|posted| &posted.node).or(unit.run().map(|run| &run.node));
        if let Some(node) = node.filter(|node| !hub.is_addressed(node)) {
            return Err(Error::refused(
                format!("`node`: the run is for `{}`, not this node", node.0.join("`, `")),
                "run this command on that node",
            ));
        }
        // The session refuses it on the record, and says why.
        if posted.is_some_and(|posted| !posted.trusted || posted.run.is_err()) {
            return Ok(unit);
        }
        let Some((governing, run)) = unit.governing() else {
            let message = format!("run {} was refused", short(&self.run));
            return Err(Error::refused(message, "correct it and post it again"));
        };
        let is_same = || -> Result<bool> {
            let named = Parts::of(&hub.text(&self.run)?).message();
            Ok(matches!(named, Some(Message::Run(named)) if *named == *run))
        };
        if governing != self.run && !is_same()? {
            return Err(Error::refused(
                format!("run {} is no longer the current run of `{login}`", short(&self.run)),
                format!("name the current run, {}", short(governing)),
            ));
        }
        let reason = hub.wait_reason(&unit)?;
        let hint = match reason {
            Some(WaitReason::Terminated) => "post a new run".into(),
            _ if is_by_hand => return Ok(unit),
            Some(WaitReason::Stopped) => format!("run `ocx2 restart {record} {login}` first"),
            Some(WaitReason::Closed) => "reopen it, or look around with `--shell`".into(),
            _ => return awaited(hub, &run.after.0).map(|()| unit),
        };
        let why = reason.map(|reason| reason.to_string()).unwrap_or_default();
        Err(Error::refused(format!("`{login}` takes no turn: {why}"), hint))
    }

    /// The unit as a person's turn takes it. With nothing pending, the run is its own input again.
    pub(super) fn for_turn(&self, hub: &Hub, mut unit: Unit, is_by_hand: bool) -> Unit {
        unit.turns_since_person = 0;
        if is_by_hand {
            // A tree with no branch is made for each turn, so it is made as the report's was.
            let runs = unit.runs.iter_mut().flat_map(|posted| &mut posted.run);
            for run in runs.filter(|run| run.workspace.branch.is_none()) {
                run.workspace.from = self.base.clone().or(run.workspace.from.take());
            }
        } else if unit.next_inputs(hub.now()).is_empty() {
            unit.pending.push(Input {
                hash: self.run.clone(),
                kind: InputKind::Run,
                sender: self.login.clone(),
                received: hub.now(),
                subject: self.base.clone(),
                feed: false,
            });
        }
        unit
    }

    /// Whether a tree that stands at `base` belongs to another turn than the one that was named.
    pub(crate) fn is_elsewhere(&self, base: &str) -> bool {
        self.base.as_ref().is_some_and(|own| own != base)
    }
}

fn awaited(hub: &Hub, records: &[String]) -> Result<()> {
    for record in records {
        if hub.record(record).is_ok() && !hub.is_done(record)? {
            let message = format!("`after`: the run waits for {} to land or close", short(record));
            return Err(Error::refused(message, "land or close that record first"));
        }
    }
    Ok(())
}

fn only_run(hub: &Hub, record: &Record) -> Result<(String, String, Option<String>)> {
    let units = hub.units_on(&record.hash)?;
    let runs: Vec<_> =
        units.iter().filter_map(|unit| Some((&unit.login, &unit.runs.last()?.hash))).collect();
    let (fault, hint) = match runs[..] {
        [(login, run)] => return Ok((login.clone(), run.clone(), None)),
        [] => ("no run", "write one with `ocx2 create RECORD --from TEMPLATE`".into()),
        _ => {
            let each = runs.iter().map(|(login, run)| format!("{} for `{login}`", short(run)));
            ("several runs", format!("name one: {}", Vec::from_iter(each).join(", ")))
        }
    };
    Err(Error::bad_input(format!("{} has {fault}", short(&record.hash)), hint))
}
