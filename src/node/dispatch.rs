//! The dispatcher: on each poke it reads what is new, and wakes or starts the units concerned.
//! It keeps nothing that it could not lose.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ocx2_hook::Watcher;

use super::Node;
use super::holds::Hold;
use super::place::Place;
use super::session::wake_or_start;
use crate::error::Result;
use crate::hub::Hub;
use crate::hub::link::Role;
use crate::protocol::NODE_LOGIN;
use crate::protocol::unit::{Approval, Unit};

/// While work is under way, how often to look for a session that has died.
const PATROL: Duration = Duration::from_secs(1);
/// The same for the lander.
const LANDER_PATROL: Duration = Duration::from_secs(5);
/// Starts of one session, or of the lander, that change nothing, before it is left alone.
const LAUNCHES: u32 = 5;

/// What was last done for a unit, and in which state.
struct Woken {
    state: (Unit, Option<Hold>),
    launches: u32,
    not_before: Instant,
}

#[derive(Default)]
pub struct Dispatcher {
    woken: HashMap<(String, String), Woken>,
    /// The newest change that has been passed on, by the hub's clock.
    passed_on: i64,
    /// When the lander was started, since the last time that nothing was due.
    landers: Vec<Instant>,
}

/// Runs until it is ended, or returns at once if the hub already has a dispatcher.
pub fn run(mut hub: Hub, watch: bool) -> Result<()> {
    hub.require_senders()?;
    let Some(held) = hub.dispatcher().take()? else { return Ok(()) };
    let watcher = watch.then(|| Watcher::new(hub.repo.path())).transpose()?;
    let mut dispatcher = Dispatcher::default();
    hub.link.follow(&hub.dispatcher().wake_pipe());
    while hub.repo.path().exists() && hub.dispatcher().0.exists() {
        if hub.node.program()? != std::env::current_exe()? {
            drop(held);
            return Err(hub
                .command("dispatch", if watch { &["--watch"] } else { &[] })?
                .exec()
                .into());
        }
        let passed = Node::at(hub.node.folder.clone()).and_then(|node| {
            hub.node = node;
            hub.refresh()?;
            dispatcher.pass(&hub)
        });
        let patrol = passed.unwrap_or_else(|error| {
            tracing::warn!("{}", error.explained());
            Some(PATROL)
        });
        let patrol = patrol.map(|within| Instant::now() + within);
        loop {
            let left = patrol.map(|at| at.saturating_duration_since(Instant::now()));
            let timer = left.into_iter().chain(watcher.as_ref().and_then(Watcher::next_look)).min();
            let sources = [Some(held.wake.as_fd()), watcher.as_ref().map(AsFd::as_fd)];
            let mut sources: Vec<_> = sources
                .into_iter()
                .flatten()
                .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
                .collect();
            let rounded_up = timer.map(|timer| timer.as_micros().div_ceil(1000).min(60_000) as u16);
            let _ = poll(&mut sources, PollTimeout::from(rounded_up));
            let was_poked = sources[0].any().unwrap_or(true);
            held.wake.drain();
            let has_changed = watcher.as_ref().map_or(Ok(false), Watcher::changed)?;
            if was_poked || has_changed || left == Some(Duration::ZERO) {
                break;
            }
        }
    }
    Ok(())
}

impl Dispatcher {
    /// One look at the hub. Says how soon to look again, if any work is under way or waiting.
    pub fn pass(&mut self, hub: &Hub) -> Result<Option<Duration>> {
        let mut before = std::mem::take(&mut self.woken);
        let mut is_busy = false;
        for unit in hub.waiting_units()? {
            let hold = hub.hold(&unit)?;
            if !hub.is_mine(&unit) || !needs_session(&unit, hold.as_ref()) {
                continue;
            }
            let (key, is_due) = ((unit.record.clone(), unit.login.clone()), hold.is_none());
            let state = (unit, hold);
            let known = before.remove(&key).filter(|woken| woken.state == state);
            let is_news = known.is_none();
            let mut woken =
                known.unwrap_or(Woken { state, launches: 0, not_before: Instant::now() });
            let is_there = Place::of(hub, &key.0, &key.1).session().is_there();
            let may_launch = woken.launches < LAUNCHES && woken.not_before <= Instant::now();
            if is_news || (!is_there && may_launch) {
                wake_or_start(hub, &key.0, &key.1)?;
                woken.launches += 1;
                woken.not_before = Instant::now() + PATROL * (1 << woken.launches) / 2;
            }
            is_busy |= woken.launches < LAUNCHES && (is_due || !is_there);
            self.woken.insert(key, woken);
        }
        self.pass_on_changes(hub)?;
        let mut is_landing = false;
        if hub.link.role() == Role::Hub && hub.cares_for(NODE_LOGIN) {
            super::unheard::answer(hub)?;
            is_landing = self.keep_lander(hub)?;
        }
        Ok(is_busy.then_some(PATROL).or(is_landing.then_some(LANDER_PATROL)))
    }

    /// Says whether the lander is worth watching: one that keeps dying waits for the next entry.
    fn keep_lander(&mut self, hub: &Hub) -> Result<bool> {
        let was_there = hub.lander().is_there();
        if !crate::review::unattended(hub)? {
            self.landers.clear();
            return Ok(false);
        }
        // Passes that come before it has taken its place are one start.
        let is_starting = self.landers.last().is_some_and(|at| at.elapsed() < LANDER_PATROL);
        let may_launch = self.landers.len() < LAUNCHES as usize;
        if may_launch && !was_there && !is_starting {
            self.landers.push(Instant::now());
        }
        Ok(may_launch)
    }

    /// A session also needs to hear that it was stopped, closed or moved to another node.
    fn pass_on_changes(&mut self, hub: &Hub) -> Result<()> {
        let changed = "SELECT record, login, changed FROM unit WHERE changed >= ?1 ORDER BY changed DESC LIMIT 1000";
        let changed: Vec<(String, String, i64)> =
            hub.rows(changed, [self.passed_on], |row| row.try_into())?;
        for (record, login, at) in changed {
            self.passed_on = self.passed_on.max(at).min(hub.now());
            let session = Place::of(hub, &record, &login).session();
            if !session.is_there() {
                continue;
            }
            let unit = hub.require_unit(&record, &login)?;
            if !hub.is_mine(&unit) || hub.hold(&unit)?.is_some_and(|hold| hold.is_final()) {
                session.poke();
            }
        }
        Ok(())
    }
}

fn needs_session(unit: &Unit, hold: Option<&Hold>) -> bool {
    let is_unjudged = unit.unanswered_runs().any(|posted| {
        !posted.trusted || posted.run.as_ref().map_or(true, |run| !run.process.manual)
    });
    match hold {
        None => true,
        Some(Hold::Approval) => unit.approval == Approval::None,
        Some(Hold::Stopped | Hold::Terminated | Hold::Closed) => false,
        Some(hold) => {
            is_unjudged
                || hold.until().is_some()
                || (*hold == Hold::Idle && unit.next_scheduled().is_some())
        }
    }
}

/// After one of our own commands has written: wakes what is running, and starts nothing.
pub fn nudge(hub: &Hub, record: &str) -> Result<()> {
    hub.dispatcher().poke();
    for unit in hub.units_on(record)?.iter().chain(&hub.waiting_units()?) {
        Place::of(hub, &unit.record, &unit.login).session().poke();
    }
    Ok(())
}
