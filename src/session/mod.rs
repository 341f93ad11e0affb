//! A session: the one process that works for a unit. It takes turns as inputs arrive, and between
//! them holds nothing but its lock and its wake pipe.

pub(crate) mod asked;
pub(crate) mod slots;
pub(crate) mod trouble;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use ocx2_protocol::report::{Outcome, Report};
use ocx2_protocol::signal::Signal;
use ocx2_protocol::unit::{Approval, PostedRun, Unit};
use ocx2_protocol::{escape, short};

use self::slots::Slot;
use self::trouble::Trouble;
use crate::base::backoff::Backoff;
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::threads::wait_until;
use crate::confine::admit::admit;
use crate::hub::Hub;
use crate::hub::budgets::ReachedCap;
use crate::hub::records::Record;
use crate::hub::unit_folder::UnitFolder;
use crate::hub::waits::WaitReason;
use crate::node::process_folder::{ProcessFolder, ProcessLock};
use crate::node::{Node, spawn};
use crate::turn::gate::{Gate, Posted};
use crate::turn::gate_socket::GateTools;
use crate::turn::{self, ManualOptions, claim};

/// A timer does not count the time that a machine sleeps, so the clock is read this often.
const LONGEST_TIMER: i64 = 30;

pub(crate) struct Session {
    pub record: Record,
    pub login: String,
    pub unit_folder: UnitFolder,
    pub lock: ProcessLock,
    tools: &'static dyn GateTools,
    /// Its position in the node's line, while it waits there.
    slot: Option<Slot>,
    trouble: Trouble,
    dispatcher: ProcessFolder,
}

pub(crate) enum Judged {
    Refused(Box<Posted>),
    /// A turn takes the unit as it was read here. A later reading could hold a run that was not
    /// judged.
    Clear(Box<Unit>),
}

enum Next {
    Again,
    Sleep(Option<Duration>),
    End,
    /// Another build has been accepted.
    Become(Box<Command>),
}

impl Session {
    pub(crate) fn open(
        hub: &Hub,
        record: Record,
        login: &str,
        tools: &'static dyn GateTools,
    ) -> Result<Self> {
        hub.require_senders()?;
        ocx2_sandbox::require()?;
        let unit_folder = UnitFolder::of(hub, &record.hash, login);
        let Some(lock) = unit_folder.session().take()? else {
            let pid = unit_folder.session().info().and_then(|info| info.pid);
            let pid = pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default();
            let record = short(&record.hash);
            let message = format!("`{login}` already has a session on {record}{pid}");
            let next = format!(
                "write to it with `ocx2 post {record} TEXT`, or end it with `ocx2 stop {record} {login}`"
            );
            return Err(Error::refused(message, next));
        };
        let (trouble, dispatcher) = (Trouble::of(hub, &record.hash, login), hub.dispatcher());
        let login = login.into();
        Ok(Self { record, login, unit_folder, lock, tools, slot: None, trouble, dispatcher })
    }

    pub(crate) fn gate<'a>(&'a self, hub: &'a Hub) -> Gate<'a> {
        Gate { hub, record: &self.record, login: &self.login, unit_folder: &self.unit_folder }
    }

    pub(crate) fn unit(&self, hub: &Hub) -> Result<Unit> {
        hub.require_unit(&self.record.hash, &self.login)
    }

    /// Takes turns until the unit is stopped or closed.
    pub(crate) fn serve(mut self, node_folder: &Path, repository: &Path) -> Result<()> {
        let open_hub = || Hub::open(Node::at(node_folder.into())?, repository);
        let mut setbacks = Backoff::default();
        while !self.lock.is_lost() {
            self.lock.wake.drain();
            let next = open_hub().and_then(|hub| self.step(&hub));
            if next.is_ok() {
                setbacks = Backoff::default();
                self.trouble.clear();
            }
            let timer = match next {
                Ok(Next::Again) => continue,
                Ok(Next::End) => return Ok(()),
                Ok(Next::Become(mut upgraded)) => {
                    drop(self);
                    return Err(upgraded.exec().into());
                }
                Ok(Next::Sleep(timer)) => timer,
                // The hub may have moved. The dispatcher starts a session wherever it turns up.
                Err(error) if !repository.exists() && self.dispatcher.is_there() => {
                    return Err(error);
                }
                // A busy hub or a full disk may pass, and what the turn saved is sent then.
                Err(error) if error.kind == Kind::Unavailable || !repository.exists() => {
                    self.slot = None;
                    if setbacks.fail() && !self.lock.is_lost() {
                        tracing::warn!("{}", error.explained());
                        self.trouble.report(&error, &setbacks, open_hub);
                    }
                    std::thread::sleep(Duration::from_millis(250));
                    setbacks.left()
                }
                Err(error) => return Err(error),
            };
            ocx2_sandbox::trim_memory();
            match &mut self.slot {
                Some(slot) => slot.wait(&self.lock.wake),
                None => drop(self.lock.wake.wait(timer)?),
            }
        }
        let message = format!("the unit's folder {} was deleted", self.unit_folder.0.display());
        Err(Error::unavailable(message, "start another session with `ocx2 restart RECORD LOGIN`"))
    }

    /// Does the next thing that is due, and says what the session does after it.
    fn step(&mut self, hub: &Hub) -> Result<Next> {
        if hub.node.program()? != std::env::current_exe()? {
            return Ok(Next::Become(Box::new(serve_command(hub, &self.record.hash, &self.login)?)));
        }
        let slot = self.slot.take();
        if self.gate(hub).recover()?.is_some() {
            return Ok(Next::Again);
        }
        let Judged::Clear(unit) = self.judge_runs(hub)? else { return Ok(Next::Again) };
        let is_mine =
            unit.run().is_some_and(|run| hub.is_addressed(&run.node)) && hub.cares_for(&self.login);
        let is_anothers = unit.run().is_some_and(|run| run.is_pooled())
            && unit.claim.as_ref().is_some_and(|claim| claim.node != hub.node.name());
        match hub.wait_reason(&unit)? {
            Some(reason) if reason.is_final() || !is_mine => return Ok(Next::End),
            None if !is_mine => return Ok(Next::End),
            // The session ends. Otherwise a pool would keep an idle session on every node that ever
            // claimed the unit.
            Some(WaitReason::Idle) if is_anothers && unit.next_scheduled().is_none() => {
                return Ok(Next::End);
            }
            // A person's `turn` or `run` needs the unit's lock.
            Some(_) if unit.run().is_some_and(|run| run.process.manual) => return Ok(Next::End),
            Some(WaitReason::Approval) if unit.approval == Approval::None => {
                let ask = Signal::Ask { login: self.login.clone() };
                let text = "This node's policy has a person approve each turn: `ocx2 approve RECORD` lets the next one start.";
                hub.say(&self.login, &self.record, text, &ask)?;
                return Ok(Next::Again);
            }
            Some(reason) => {
                if let WaitReason::Budget(cap) = &reason {
                    self.announce(hub, cap)?;
                }
                let until = if reason == WaitReason::Idle && !unit.stalled {
                    unit.next_scheduled()
                } else {
                    reason.until()
                };
                let timer = until.map(|until| (until - hub.now()).clamp(1, LONGEST_TIMER) as u64);
                return Ok(Next::Sleep(timer.map(Duration::from_secs)));
            }
            None => {}
        }
        // A process that stays open holds no slot, so its unit never waits in line.
        let takes_slot = !unit.run().is_some_and(|run| run.process.terminal || run.is_fed());
        let mut slot = slot.filter(|_| takes_slot);
        if takes_slot {
            let since = unit.pending.first().map_or(hub.now(), |input| input.received);
            let priority = hub.record(&unit.record)?.priority;
            let join = || Slot::join(&hub.node, &self.unit_folder, &priority, since);
            let joined = slot.take().map_or_else(join, Ok)?;
            if !slot.insert(joined).try_start(&hub.node, &priority)? {
                self.slot = slot;
                return Ok(Next::Sleep(None));
            }
            // The turn that freed the slot may have just reached a cap, or paused the account.
            hub.refresh()?;
            if hub.wait_reason(&self.unit(hub)?)?.is_some() {
                return Ok(Next::Again);
            }
        }
        if let Some(unit) = claim::take(hub, &self.record, *unit)? {
            self.take_turn(hub, unit, ManualOptions::default())?;
        }
        Ok(Next::Again)
    }

    /// Says on the record that a cap holds this unit up, which notifiers hear. However many units
    /// wait for one cap, only the first says so.
    fn announce(&self, hub: &Hub, cap: &ReachedCap) -> Result<()> {
        let _one_at_a_time = files::lock(&hub.folder.join("caps.lock"))?;
        hub.refresh()?;
        if hub.is_announced(cap)? {
            return Ok(());
        }
        let text = escape::markdown(&format!("`{}` has reached a cap: {}.", self.login, cap.why));
        hub.say(&self.login, &self.record, &text, &Signal::Waits { about: cap.name.clone() })?;
        asked::nudge(hub, &self.record.hash)
    }

    /// Answers the oldest run of this unit that the node will not take, if there is one.
    pub(crate) fn judge_runs(&self, hub: &Hub) -> Result<Judged> {
        let unit = self.unit(hub)?;
        for posted in unit.unanswered_runs().filter(|posted| hub.is_addressed(&posted.node)) {
            let refusal = match &posted.run {
                _ if !posted.trusted => Error::refused(
                    format!("this node does not work for `{}`", posted.sender),
                    "ask an admin to launch it, or to add that login to `works_for`",
                ),
                Err(why) => Error::refused(why, "correct the run and post it again"),
                Ok(run) => match admit(hub, &unit.record, run) {
                    Err(error) if error.kind == Kind::Unavailable => return Err(error),
                    Err(error) => error,
                    Ok(()) => continue,
                },
            };
            // In a pool, only the node that holds the claim may answer.
            let Some(unit) =
                claim::take_if(posted.node.0.len() > 1, hub, &self.record, unit.clone())?
            else {
                // Another run may have arrived while the claim was made.
                if self.unit(hub)?.runs != unit.runs {
                    return self.judge_runs(hub);
                }
                continue;
            };
            let (run, answers) = (posted.hash.clone(), vec![posted.hash.clone()]);
            let report = Report { run, answers, outcome: Outcome::Refused, ..Report::default() };
            let sentence = format!("Refused: {}", refusal.explained());
            return Ok(Judged::Refused(self.gate(hub).say(&unit, report, &sentence)?.into()));
        }
        Ok(Judged::Clear(unit.into()))
    }

    /// Takes one turn now, whatever would make a session wait.
    pub(crate) fn take_turn(&self, hub: &Hub, unit: Unit, manual: ManualOptions) -> Result<Posted> {
        self.trouble.clear();
        let posted = turn::take(&self.gate(hub), &self.lock.wake, self.tools, unit, manual)?;
        tracing::info!("{}: {}", posted.report.outcome, posted.report.summary);
        // A report may be another unit's input, and there may be no dispatcher to wake that unit.
        asked::nudge(hub, &self.record.hash).map(|()| posted)
    }
}

fn serve_command(hub: &Hub, record: &str, login: &str) -> Result<Command> {
    hub.command("serve", &[record, login, "--or-wake"])
}

/// Makes sure that a unit has a session and that it is awake, and gives its pid.
pub(crate) fn wake_or_start(hub: &Hub, record: &str, login: &str) -> Result<Option<i32>> {
    let process_folder = UnitFolder::of(hub, record, login).session();
    if process_folder.poke() {
        return Ok(process_folder.info().and_then(|info| info.pid));
    }
    process_folder.end_if_deaf();
    let pid = spawn::detached(serve_command(hub, record, login)?, &process_folder.log())?;
    Ok(Some(pid as i32))
}

/// Like `wake_or_start`, but returns only once the session has begun, or has already ended.
pub(crate) fn start(hub: &Hub, record: &str, login: &str) -> Result<Option<i32>> {
    let process_folder = UnitFolder::of(hub, record, login).session();
    // A session that this command started would run outside the cgroup that holds turns' limits.
    if hub.dispatcher().is_in_divided_cgroup()
        && !ocx2_sandbox::is_in_divided_cgroup(std::process::id())
        && hub.dispatcher().poke()
    {
        wait_until(Duration::from_secs(2), || process_folder.is_there() && process_folder.poke());
        return Ok(process_folder.info().and_then(|info| info.pid));
    }
    let pid = wake_or_start(hub, record, login)?;
    Ok(process_folder.await_process(pid, Duration::from_secs(10)).and_then(|info| info.pid))
}

/// Starts a session for a run that arrived during work in the foreground. That run's sender mistook
/// the foreground process for a session.
pub(crate) fn start_for_newer_run(hub: &Hub, before: &Unit) -> Result<()> {
    hub.refresh()?;
    let unit = hub.require_unit(&before.record, &before.login)?;
    let is_newer = |posted: &PostedRun| before.runs.iter().all(|it| it.hash != posted.hash);
    if unit.unanswered_runs().any(is_newer) && hub.is_mine(&unit) {
        start(hub, &unit.record, &unit.login)?;
    }
    Ok(())
}

/// Ends a unit's session and closes the turn that this cuts off. Says whether there was one.
pub(crate) fn end(hub: &Hub, record: &str, login: &str) -> Result<bool> {
    let unit_folder = UnitFolder::of(hub, record, login);
    if unit_folder.is_working()
        && let Err(error) = Gate::announce_end(&unit_folder)
    {
        tracing::warn!("{error}; the turn that is cut off counts as a fault");
    }
    let was_there = unit_folder.session().end();
    if (unit_folder.turn_marker().exists() || unit_folder.outbox().exists())
        && let Some(_held) = unit_folder.session().take()?
    {
        hub.refresh()?;
        Gate { hub, record: &hub.record(record)?, login, unit_folder: &unit_folder }.recover()?;
    }
    Ok(was_there)
}
