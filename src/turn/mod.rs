//! The one engine. A turn prepares the tree, runs the process, closes, and ends in exactly one entry.

mod attach;
pub mod bound;
pub mod build;
pub mod check;
pub mod claim;
mod closing;
mod commit;
mod equip;
pub mod fault;
mod feed;
pub mod gate;
pub mod given;
mod guards;
pub mod handoff;
pub mod homes;
pub mod live;
pub mod log;
pub mod missing;
mod network;
mod prepare;
mod process;
pub mod setup;
mod shown;
pub mod site;
pub mod spent;

pub mod values;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Instant;

use self::equip::Equipment;
use self::gate::{Closed, Posted};
pub use self::prepare::Checkout;
use self::site::Site;
use crate::error::{Error, Kind, Result};
use crate::hub::Hub;
use crate::hub::records::Record;
use crate::node::admit::admit;
use crate::node::session::Session;
use crate::protocol::report::{Outcome, Report};
use crate::protocol::unit::{Input, InputKind, Unit};

/// What a person at the terminal may ask of one turn.
#[derive(Clone, Debug, Default)]
pub struct Order {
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
    pub site: Site,
    pub record: Record,
    /// The unit as it stood when the turn began.
    pub unit: Unit,
    pub inputs: Vec<Input>,
    pub order: Order,
    pub checkout: Mutex<Checkout>,
    pub equipment: Mutex<Equipment>,
    /// Held while a bound check sets up, since that writes into the process's tree.
    setting_up: Mutex<()>,
    /// The entry's text, if the bound `report` has set it.
    pub answer: Mutex<Option<String>>,
    /// The log of bound calls.
    calls: Mutex<Option<String>>,
}

/// A panic in one thread must not keep the others from closing the turn.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn take(session: &Session, hub: &Hub, unit: Unit, order: Order) -> Result<Posted> {
    let started = Instant::now();
    let no_run = || Error::refused("the unit has no accepted run", "start one with `ocx2 start`");
    let (run_hash, run) =
        unit.governing().map(|it| it.0.to_owned()).zip(unit.effective_run()).ok_or_else(no_run)?;
    let inputs = if order.command.is_some() { Vec::new() } else { unit.next_inputs(hub.now()) };
    let report = Report {
        run: run_hash,
        answers: inputs.iter().map(|input| input.hash.clone()).collect(),
        scheduled: inputs
            .iter()
            .find(|input| input.kind == InputKind::Schedule)
            .map(|tick| tick.received),
        runner: run.process.runner.clone(),
        command: order.command.clone(),
        ..Report::default()
    };
    let gate = session.gate(hub);
    if let Err(error) = admit(hub, &unit.record, &run) {
        let outcome =
            if error.kind == Kind::Unavailable { Outcome::Failed } else { Outcome::Refused };
        return gate.say(&unit, Report { outcome, ..report }, &error.explained());
    }
    if let Some(most) = run
        .limits
        .turns
        .filter(|most| unit.turns_since_person >= *most && report.scheduled.is_none())
    {
        let text = format!(
            "Stopped at `limits.turns`: {most} turns have passed since a person wrote. Write here to go on."
        );
        return gate.say(
            &unit,
            Report { outcome: Outcome::OverLimit, limit: Some("turns".into()), ..report },
            &text,
        );
    }
    gate.begin(&unit, &report)?;
    let mut closed = Closed::new(report, &unit.login);
    match Site::new(hub, session.place.clone(), &unit.record, run) {
        Err(error) => closed.fail(&error),
        Ok(site) => {
            let (checkout, equipment, setting_up, answer, calls) = Default::default();
            let turn = Turn {
                site,
                record: session.record.clone(),
                unit: unit.clone(),
                inputs,
                order,
                checkout,
                equipment,
                setting_up,
                answer,
                calls,
            };
            turn.attended(session, hub, &mut closed);
        }
    }
    closed.report.milliseconds = started.elapsed().as_millis() as u64;
    gate.close(&unit, closed)
}

impl Turn {
    /// Does the work while another thread listens to the hub.
    fn attended(&self, session: &Session, hub: &Hub, closed: &mut Closed) {
        let (is_done, (feed, fed)) = (AtomicBool::new(false), mpsc::channel());
        self.site.live.set_screen(self.terminal().is_some());
        std::thread::scope(|scope| {
            scope.spawn(|| self.attend(session, &is_done, feed));
            let worked = self.site.live.serve(&self.site.place, self.order.echo, || {
                self.prepare(hub)?;
                closed.report.base = Some(locked(&self.checkout).base.clone());
                closed.notes.extend(self.note_of_lost_line(hub)?);
                if !self.set_up(hub, closed)? {
                    return Ok(());
                }
                let finished = self.run_process(hub, fed, closed)?;
                self.close(hub, finished, closed)
            });
            if let Err(error) = worked {
                closed.fail(&error);
            }
            is_done.store(true, Ordering::SeqCst);
            session.held.wake.poke();
        });
        self.sum_up(hub, closed);
    }

    pub fn base(&self) -> String {
        locked(&self.checkout).base.clone()
    }

    /// Ends the turn if the unit is stopped, keeps a pool's claim, and passes on inputs to feed.
    fn attend(&self, session: &Session, is_done: &AtomicBool, feed: mpsc::Sender<feed::Portion>) {
        let mut feeder = feed::Feeder::new(self, feed);
        let mut renewal = claim::Renewal::of(&self.site.run);
        loop {
            let timer = renewal.timer().into_iter().chain(feeder.timer()).min();
            if session.held.wake.wait(timer).is_err() || is_done.load(Ordering::SeqCst) {
                return;
            }
            let looked = self.site.open_hub().and_then(|hub| {
                renewal.renew(&hub, self)?;
                let unit = session.unit(&hub)?;
                let is_outclaimed = self.site.run.is_pooled()
                    && unit.claim.as_ref().map(|it| &it.hash)
                        != self.unit.claim.as_ref().map(|it| &it.hash);
                // The other node takes the same inputs at once, so they would be answered twice.
                let has_moved = self.order.command.is_none()
                    && unit.run().is_some_and(|run| {
                        run.node != self.site.run.node && !hub.is_addressed(&run.node)
                    });
                // A person may work by hand in a unit that was already stopped.
                let is_by_hand =
                    self.order.command.is_some() && (self.unit.stopped || self.record.closed);
                match hub.hold(&unit)?.filter(|hold| hold.is_final() && !is_by_hand) {
                    Some(hold) => self.site.interrupt(hold.to_string()),
                    None if is_outclaimed => self.site.interrupt("its claim lapsed".into()),
                    None if has_moved => {
                        self.site.interrupt("a newer run names another node".into());
                    }
                    None => feeder.offer(&hub, &unit)?,
                }
                Ok(())
            });
            if let Err(error) = looked {
                tracing::warn!("{}", error.explained());
            }
        }
    }
}
