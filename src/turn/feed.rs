//! A process's standard input. An input that is fed counts as taken only once the process has
//! read all of it, so one that stops reading loses nothing.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, poll};
use ocx2_protocol::run::InputForm;
use ocx2_protocol::unit::{Input, InputKind, Unit};
use ocx2_protocol::{INPUTS_PER_TURN, escape};
use serde_json::json;

use super::{Turn, prompt};
use crate::base::error::Result;
use crate::context::inputs::text;
use crate::hub::Hub;

/// A terminal cannot be closed to make way for the next turn, so its turn takes as many inputs as
/// one report can name.
const TERMINAL_INPUTS: usize = 5_000;

/// Some bytes for standard input, and the input that they complete.
pub(crate) type Portion = (Option<Input>, Vec<u8>);

/// Passes on the inputs that arrive while a fed process runs.
pub(crate) struct Feeder<'a> {
    turn: &'a Turn,
    /// Dropping it ends the process's input.
    feed: Option<Sender<Portion>>,
    offered: HashSet<String>,
    /// The time that schedules have been fed up to, and the next one.
    scheduled: i64,
    next: Option<i64>,
    /// Inputs may have been waiting since before the turn, and no wake will come for those.
    has_looked: bool,
}

impl<'a> Feeder<'a> {
    pub(crate) fn new(turn: &'a Turn, feed: Sender<Portion>) -> Self {
        let is_fed = turn.sandbox.run.is_fed() && turn.manual.command.is_none();
        let offered = turn.inputs.iter().map(|input| input.hash.clone()).collect();
        let now = jiff::Timestamp::now().as_second();
        let scheduled = turn.unit.tick(now).map_or(turn.unit.scheduled, |tick| tick.received);
        let next = Unit { scheduled, ..turn.unit.clone() }.next_scheduled();
        Self { turn, feed: is_fed.then_some(feed), offered, scheduled, next, has_looked: false }
    }

    pub(crate) fn timer(&mut self) -> Option<Duration> {
        if self.feed.is_some() && !std::mem::replace(&mut self.has_looked, true) {
            return Some(Duration::ZERO);
        }
        let left = self.feed.as_ref().and(self.next)? - jiff::Timestamp::now().as_second();
        Some(Duration::from_secs(left.clamp(1, 30) as u64))
    }

    /// Ends the process's input, so that the next turn can take over.
    fn end(&mut self, why: &str) {
        self.feed = None;
        if self.turn.terminal().is_some() {
            let notice =
                format!("\r\nocx2: {why}, so new entries wait until this program exits.\r\n");
            self.turn.sandbox.live.push(notice.as_bytes());
        }
    }

    pub(crate) fn offer(&mut self, hub: &Hub, unit: &Unit) -> Result<()> {
        let Some(feed) = self.feed.clone() else { return Ok(()) };
        let is_terminal = self.turn.terminal().is_some();
        let own = self.turn.unit.governing().map(|(entry, _)| entry);
        let newer = unit.runs.iter().rev().take_while(|posted| Some(&*posted.hash) != own);
        let mut newer = newer.filter(|it| it.trusted).filter_map(|it| it.run.as_ref().ok());
        // A newer run governs from the next turn, so the input ends to make way for it. A terminal
        // keeps its input if the run only renews the settings.
        if newer.any(|run| run.renews.is_none() || !is_terminal) {
            self.end("a newer run was posted");
            return Ok(());
        }
        let most = if is_terminal { TERMINAL_INPUTS } else { INPUTS_PER_TURN };
        let tick = Unit { scheduled: self.scheduled, ..unit.clone() }.tick(hub.now());
        for input in unit.pending.iter().chain(&tick).filter(|input| input.feed) {
            if self.offered.len() >= most && !self.offered.contains(&input.hash) {
                self.end(&format!("this turn has taken {most} inputs"));
                break;
            }
            if self.offered.insert(input.hash.clone()) {
                let _ = feed.send((Some(input.clone()), fed(hub, self.turn, input)?));
            }
        }
        self.scheduled = tick.map_or(self.scheduled, |tick| tick.received);
        self.next = Unit { scheduled: self.scheduled, ..unit.clone() }.next_scheduled();
        Ok(())
    }
}

/// Writes portions until they end or the process does, and gives the inputs that it read.
///
/// Each input is written only once the one before it has been read. A process that reads ahead
/// and then exits thus takes no input that it never looked at.
pub(crate) fn write(
    file: File,
    is_terminal: bool,
    portions: impl Iterator<Item = Portion>,
    is_over: &AtomicBool,
) -> Vec<Input> {
    let (line, mut read) = (Line { file, is_terminal, is_over }, Vec::new());
    for (input, mut bytes) in portions {
        if let Some(last @ b'\n') = bytes.last_mut().filter(|_| is_terminal) {
            // The Enter key, which is what a full-screen program waits for.
            *last = b'\r';
        }
        if !line.send(&bytes) || (input.is_some() && !line.is_read()) {
            break;
        }
        read.extend(input);
    }
    read
}

struct Line<'a> {
    file: File,
    is_terminal: bool,
    is_over: &'a AtomicBool,
}

impl Line<'_> {
    /// Says whether all of it was written before the process ended.
    fn send(&self, bytes: &[u8]) -> bool {
        // A chunk is no larger than is sure to fit at once, so that a write never blocks.
        let chunk = if self.is_terminal { 64 } else { 4096 };
        let has_room = || {
            let mut ready = [PollFd::new(self.file.as_fd(), PollFlags::POLLOUT)];
            poll(&mut ready, 100_u8) == Ok(1)
        };
        bytes.chunks(chunk).all(|part| {
            while !self.is_over.load(Ordering::SeqCst) {
                if has_room() {
                    return (&self.file).write_all(part).is_ok();
                }
            }
            false
        })
    }

    /// Waits until the process has read all that was written, or has ended, and says which.
    fn is_read(&self) -> bool {
        let mut pause = Duration::from_micros(200);
        loop {
            let was_over = self.is_over.load(Ordering::SeqCst);
            let has_unread = if self.is_terminal {
                // A terminal that cannot be asked must not hold up every later input.
                ocx2_sandbox::has_unread_keys(&self.file).unwrap_or(false)
            } else {
                !matches!(ocx2_sandbox::unread_bytes(&self.file), Ok(0))
            };
            if !has_unread || was_over {
                return !has_unread;
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    }
}

/// One input, for a process that does not read a prompt or is already running.
pub(crate) fn fed(hub: &Hub, turn: &Turn, input: &Input) -> Result<Vec<u8>> {
    let process = &turn.sandbox.run.process;
    let text = text(hub, input)?;
    let line = match process.input {
        InputForm::None => return Ok(Vec::new()),
        InputForm::Json => {
            let record = hub.find_entry(Some(&input.hash))?.map(|it| it.record);
            let Input { hash, kind, sender, subject, .. } = input;
            json!({"hash": hash, "kind": kind, "sender": sender, "record": record, "subject": subject, "text": text}).to_string()
        }
        _ if text.trim().is_empty() => return Ok(Vec::new()),
        // On a terminal a control character would be a key, not text.
        _ if process.terminal => escape::printable(text.trim_end()),
        _ => text.strip_suffix('\n').unwrap_or(&text).to_owned(),
    };
    Ok(format!("{line}\n").into_bytes())
}

/// What a process is given when it starts. `told` is the newest entry that it has already seen.
pub(crate) fn first(hub: &Hub, turn: &Turn, told: Option<&str>) -> Result<Vec<Portion>> {
    let process = &turn.sandbox.run.process;
    if turn.manual.command.is_some() {
        return Ok(Vec::new());
    }
    let mut portions = Vec::new();
    if process.input == InputForm::Prompt {
        portions.push((None, prompt::write(hub, turn, told)?.into_bytes()));
    }
    for input in &turn.inputs {
        let is_said =
            process.input != InputForm::Prompt && !(input.kind == InputKind::Run && process.waits);
        let bytes = if is_said { fed(hub, turn, input)? } else { Vec::new() };
        portions.push((input.feed.then(|| input.clone()), bytes));
    }
    Ok(portions)
}
