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

use super::Turn;
use crate::context::inputs;
use crate::error::Result;
use crate::hub::Hub;
use crate::protocol::INPUTS_PER_TURN;
use crate::protocol::unit::{Input, Unit};

/// Some bytes for standard input, and the input that they complete. `None` ends the feed.
pub type Portion = Option<(Option<Input>, Vec<u8>)>;

/// Passes on the inputs that arrive while a fed process runs.
pub struct Feeder<'a> {
    turn: &'a Turn,
    feed: Option<Sender<Portion>>,
    offered: HashSet<String>,
    /// The time that schedules have been fed up to, and the next one.
    scheduled: i64,
    next: Option<i64>,
}

impl<'a> Feeder<'a> {
    pub fn new(turn: &'a Turn, feed: Sender<Portion>) -> Self {
        let is_fed = turn.site.run.is_fed() && turn.order.command.is_none();
        let offered = turn.inputs.iter().map(|input| input.hash.clone()).collect();
        let now = jiff::Timestamp::now().as_second();
        let scheduled = turn.unit.tick(now).map_or(turn.unit.scheduled, |tick| tick.received);
        let next = Unit { scheduled, ..turn.unit.clone() }.next_scheduled();
        Self { turn, feed: is_fed.then_some(feed), offered, scheduled, next }
    }

    pub fn timer(&self) -> Option<Duration> {
        let left = self.feed.as_ref().and(self.next)? - jiff::Timestamp::now().as_second();
        Some(Duration::from_secs(left.clamp(1, 30) as u64))
    }

    pub fn offer(&mut self, hub: &Hub, unit: &Unit) -> Result<()> {
        let Some(feed) = &self.feed else { return Ok(()) };
        let tick = Unit { scheduled: self.scheduled, ..unit.clone() }.tick(hub.now());
        for input in unit.pending.iter().chain(&tick).filter(|input| input.feed) {
            if self.offered.len() >= INPUTS_PER_TURN {
                // One report can name no more; the end of input lets the next turn take over.
                let _ = feed.send(None);
                break;
            }
            if self.offered.insert(input.hash.clone()) {
                let _ = feed.send(Some((Some(input.clone()), inputs::fed(hub, self.turn, input)?)));
            }
        }
        self.scheduled = tick.map_or(self.scheduled, |tick| tick.received);
        self.next = Unit { scheduled: self.scheduled, ..unit.clone() }.next_scheduled();
        Ok(())
    }
}

/// Writes portions until they end or the process does, and gives the inputs that it read.
pub fn write(
    mut pipe: File,
    is_terminal: bool,
    portions: impl Iterator<Item = Portion>,
    is_over: &AtomicBool,
) -> Vec<Input> {
    let (mut written, mut ends) = (0, Vec::new());
    // No more than is sure to fit at once, so that a write never blocks.
    let chunk = if is_terminal { 64 } else { 4096 };
    'portions: for (input, bytes) in portions.map_while(|portion| portion) {
        for part in bytes.chunks(chunk) {
            while poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLOUT)], 100_u8) != Ok(1) {
                if is_over.load(Ordering::SeqCst) {
                    break 'portions;
                }
            }
            if pipe.write_all(part).is_err() {
                break 'portions;
            }
            written += part.len();
        }
        ends.extend(input.map(|input| (input, written)));
    }
    let unread =
        || if is_terminal { 0 } else { ocx2_sandbox::unread_bytes(&pipe).unwrap_or(written) };
    while !ends.is_empty() && unread() > 0 && !is_over.load(Ordering::SeqCst) {
        std::thread::sleep(Duration::from_millis(20));
    }
    let read = written.saturating_sub(unread());
    ends.into_iter().filter(|(_, end)| *end <= read).map(|(input, _)| input).collect()
}
