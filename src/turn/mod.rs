//! The one engine. A turn prepares the tree, runs the process, closes, and ends in exactly one entry.

pub(crate) mod attach;
mod blame;
pub(crate) mod build;
pub(crate) mod check;
pub(crate) mod claim;
pub(crate) mod closing;
pub(crate) mod commit;
mod equip;
pub(crate) mod evidence;
pub(crate) mod fault;
mod feed;
pub(crate) mod gate;
pub mod gate_socket;
pub(crate) mod gateway;
mod given;
mod guards;
pub(crate) mod handoff;
pub(crate) mod missing;
mod pause;
mod prepare;
pub(crate) mod process;
mod projected;
mod prompt;
mod refusals;
pub(crate) mod setup;
mod uncommitted;
mod versions;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use ocx2_hook::Wake;
use ocx2_protocol::report::{Outcome, Report};
use ocx2_protocol::run::Run;
use ocx2_protocol::unit::{Input, InputKind, Unit};

use self::equip::Equipment;
use self::feed::{Feeder, Portion};
use self::gate::{DraftReport, Gate, Posted};
use self::gate_socket::GateTools;
use self::gateway::Gateway;
pub(crate) use self::prepare::Checkout;
use crate::base::error::{Error, Kind, Result};
use crate::base::threads::locked;
use crate::confine::admit::admit;
use crate::confine::sandbox::RunSandbox;
use crate::hub::Hub;
use crate::hub::records::Record;

/// What a person at the terminal may ask of one turn.
#[derive(Clone, Debug, Default)]
pub struct ManualOptions {
    /// Runs instead of the process. The turn then takes no input and commits nothing.
    pub command: Option<Vec<String>>,
    /// Gives the process a terminal of these rows and columns.
    pub terminal: Option<(u16, u16)>,
    /// With `command`: it runs where the check does, on a snapshot, not where the process does.
    pub as_check: bool,
    /// With `command`: the first reader of the live feed types its input and gets all its output.
    pub has_keyboard: bool,
    /// Copies the live output to standard error.
    pub echo: bool,
}

/// A turn under way, as its threads and its bound tools share it.
pub struct Turn {
    pub sandbox: RunSandbox,
    pub record: Record,
    /// The unit as it stood when the turn began.
    pub unit: Unit,
    pub inputs: Vec<Input>,
    pub manual: ManualOptions,
    tools: &'static dyn GateTools,
    pub checkout: Mutex<Checkout>,
    equipment: Mutex<Equipment>,
    /// A bound check holds this lock while it sets up, since that writes into the process's tree.
    setting_up: Mutex<()>,
    /// The entry's text, if the bound `report` has set it.
    pub answer: Mutex<Option<String>>,
    /// The log of bound calls.
    calls: Mutex<Option<String>>,
    /// The plugins' servers. A helper shares its caller's.
    gateway: Arc<Gateway>,
}

/// Takes one turn. `wake` is poked whenever the hub has received something for the unit.
pub(crate) fn take(
    gate: &Gate,
    wake: &Wake,
    tools: &'static dyn GateTools,
    unit: Unit,
    manual: ManualOptions,
) -> Result<Posted> {
    let (hub, started) = (gate.hub, Instant::now());
    let no_run = || {
        Error::refused("the unit has no accepted run", "start one with `ocx2 start RECORD LOGIN`")
    };
    let (run_hash, run) =
        unit.governing().map(|it| it.0.to_owned()).zip(unit.effective_run()).ok_or_else(no_run)?;
    let inputs = if manual.command.is_some() { Vec::new() } else { unit.next_inputs(hub.now()) };
    let tick = inputs.iter().find(|input| input.kind == InputKind::Schedule);
    let mut report = Report {
        run: run_hash,
        answers: inputs.iter().map(|input| input.hash.clone()).collect(),
        scheduled: tick.map(|tick| tick.received),
        runner: run.process.runner.clone(),
        command: manual.command.clone(),
        ..Report::default()
    };
    let admitted = admit(hub, &unit.record, &run);
    if let Err(error) = admitted.and_then(|()| gate_socket::require_known_tools(tools, &run)) {
        let outcome =
            if error.kind == Kind::Unavailable { Outcome::Failed } else { Outcome::Refused };
        return gate.say(&unit, Report { outcome, ..report }, &error.explained());
    }
    let is_spent = |most: &u64| unit.turns_since_person >= *most && tick.is_none();
    if let Some(most) = run.limits.turns.filter(is_spent) {
        (report.outcome, report.limit) = (Outcome::OverLimit, Some("turns".into()));
        let text = format!(
            "Stopped at `limits.turns`: {most} turns have passed since a person wrote. Write here to go on."
        );
        return gate.say(&unit, report, &text);
    }
    if let Some(sentence) = blame::why_skipped(hub, &unit, &inputs)? {
        return gate.say(&unit, Report { outcome: Outcome::Answered, ..report }, &sentence);
    }
    gate.begin(&unit, &report)?;
    let mut draft = DraftReport::new(report, &unit.login);
    match Turn::new(gate, unit.clone(), run, tools) {
        Ok(turn) => Turn { inputs, manual, ..turn }.attended(wake, hub, &mut draft),
        Err(error) => draft.fail(&error),
    }
    draft.report.milliseconds = started.elapsed().as_millis() as u64;
    gate.close(&unit, draft)
}

impl Turn {
    /// A turn with no inputs, in the folder of the gate's unit.
    fn new(gate: &Gate, unit: Unit, run: Run, tools: &'static dyn GateTools) -> Result<Self> {
        Ok(Self {
            sandbox: RunSandbox::new(gate.hub, gate.unit_folder.clone(), &unit.record, run)?,
            record: gate.record.clone(),
            unit,
            tools,
            inputs: Vec::new(),
            manual: ManualOptions::default(),
            checkout: Mutex::default(),
            equipment: Mutex::default(),
            setting_up: Mutex::default(),
            answer: Mutex::default(),
            calls: Mutex::default(),
            gateway: Arc::default(),
        })
    }

    /// Does the work while another thread listens to the hub.
    fn attended(&self, wake: &Wake, hub: &Hub, draft: &mut DraftReport) {
        let (is_done, (feed, fed)) = (AtomicBool::new(false), mpsc::channel());
        self.sandbox.live.set_screen(self.terminal().is_some());
        std::thread::scope(|scope| {
            scope.spawn(|| self.attend(wake, &is_done, feed));
            let work = || self.work(hub, fed, draft);
            let worked = self.sandbox.live.serve(&self.sandbox.unit_folder, self.manual.echo, work);
            if let Err(error) = worked {
                draft.fail(&error);
            }
            is_done.store(true, Ordering::SeqCst);
            wake.poke();
        });
        self.sum_up(hub, draft);
    }

    fn work(&self, hub: &Hub, fed: Receiver<Portion>, draft: &mut DraftReport) -> Result<()> {
        self.prepare(hub)?;
        draft.report.base = Some(self.base());
        draft.notes.extend(self.note_of_lost_line(hub)?);
        if !self.set_up(hub, draft)? {
            return Ok(());
        }
        let finished = self.run_process(hub, fed, draft)?;
        self.close(hub, finished, draft)
    }

    pub(crate) fn base(&self) -> String {
        locked(&self.checkout).base.clone()
    }

    /// Ends the turn if the unit is stopped, keeps a pool's claim, and passes on inputs to feed.
    fn attend(&self, wake: &Wake, is_done: &AtomicBool, feed: Sender<Portion>) {
        let mut feeder = Feeder::new(self, feed);
        let mut renewal = claim::Renewal::of(&self.sandbox.run);
        loop {
            let timer = renewal.timer().into_iter().chain(feeder.timer()).min();
            if wake.wait(timer).is_err() || is_done.load(Ordering::SeqCst) {
                return;
            }
            let looked = self.sandbox.open_hub().and_then(|hub| {
                renewal.renew(&hub, self)?;
                let unit = hub.require_unit(&self.record.hash, &self.unit.login)?;
                match self.reason_to_end(&hub, &unit)? {
                    Some(reason) => self.sandbox.interrupt(reason),
                    None => feeder.offer(&hub, &unit)?,
                }
                Ok(())
            });
            if let Err(error) = looked {
                tracing::warn!("{}", error.explained());
            }
        }
    }

    /// Why this turn must end, given its unit as the hub has it at this moment.
    fn reason_to_end(&self, hub: &Hub, unit: &Unit) -> Result<Option<String>> {
        let (own, is_by_hand) = (&self.sandbox.run, self.manual.command.is_some());
        // A person may work by hand in a unit that was already stopped.
        let may_go_on = is_by_hand && (self.unit.stopped || self.record.closed);
        // The other node takes the same inputs at once, so they would be answered twice.
        let has_moved = |run: &Run| run.node != own.node && !hub.is_addressed(&run.node);
        Ok(match hub.wait_reason(unit)? {
            Some(reason) if reason.is_final() && !may_go_on => Some(reason.to_string()),
            _ if own.is_pooled() && claim::hash(unit) != claim::hash(&self.unit) => {
                Some("its claim lapsed".into())
            }
            _ if !is_by_hand && unit.run().is_some_and(has_moved) => {
                Some("a newer run names another node".into())
            }
            _ => None,
        })
    }
}
