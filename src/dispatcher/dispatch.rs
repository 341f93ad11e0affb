//! The dispatcher: on each poke it reads what is new, and wakes or starts the units concerned.
//! It keeps nothing that it could not lose, so after a fault it opens the hub again and starts over.

use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ocx2_hook::{Wake, Watcher};
use ocx2_protocol::NODE_LOGIN;

use super::roll::Roll;
use super::{follower, notices, unheard};
use crate::base::backoff::Backoff;
use crate::base::error::{AtPath, Error, Result};
use crate::hub::Hub;
use crate::hub::link::Role;
use crate::node::{Node, spawn};
use crate::review::lander::start_lander;
use crate::review::places;
use crate::review::proposals::accept_by_policy;
use crate::session::trouble::{Trouble, last_words};

/// How often to look whether the lander, or the process that follows the upstream, has died.
const PATROL: Duration = Duration::from_secs(5);

struct Dispatcher {
    hub: Hub,
    /// Which file the hub was opened on. A restore puts another at the same path.
    file: (u64, u64),
    roll: Roll,
    replies: Backoff,
    proposals: Backoff,
    landers: Backoff,
    followers: Backoff,
}

/// Runs until it is ended or its folder is deleted. Returns at once if the hub has a dispatcher.
pub(crate) fn run(hub: Hub, watch: bool) -> Result<()> {
    hub.require_senders()?;
    let Some(lock) = hub.dispatcher().take()? else { return Ok(()) };
    if let Some(joined) = hub.link.joined() {
        let (membership, wake) = (joined.membership.clone(), hub.dispatcher().wake_pipe());
        std::thread::spawn(move || follower::run(&membership, &wake));
    }
    let (node_folder, hub_folder) = (hub.node.folder.clone(), hub.folder.clone());
    let repository = hub.repo.path().to_owned();
    drop(hub);
    let (mut working, mut watcher, mut faults) = (None, None, Backoff::default());
    while !lock.is_lost() {
        let mut passed = Ok(None);
        if working.is_none() {
            // The watcher is made before the hub is read, so that no write is missed. It is made
            // anew, since the hub's folder may be a new one.
            match watch.then(|| Watcher::new(&repository)).transpose().at(&repository) {
                Ok(fresh) => watcher = fresh,
                Err(error) => passed = Err(error),
            }
        }
        match working.take().map_or_else(|| Dispatcher::open(&node_folder, &repository), Ok) {
            // Another project's hub is now at this path. That hub needs its own `up`.
            Ok(dispatcher) if dispatcher.hub.folder != hub_folder => return Ok(()),
            Ok(Dispatcher { hub, .. }) if hub.node.program()? != std::env::current_exe()? => {
                drop(lock);
                let arguments: &[&str] = if watch { &["--watch"] } else { &[] };
                return Err(hub.command("dispatch", arguments)?.exec().into());
            }
            Ok(mut dispatcher) => {
                passed = dispatcher.pass().and_then(|timer| passed.map(|_| timer));
                working = passed.is_ok().then_some(dispatcher);
            }
            Err(error) => passed = Err(error),
        }
        let timer = after_try(&mut faults, passed);
        if let Err(error) = sleep(&lock.wake, watcher.as_ref(), timer) {
            (working, watcher) = (None, None);
            std::thread::sleep(after_try(&mut faults, Err(error)).unwrap_or_default());
        }
    }
    Ok(())
}

/// Says how soon to look again: when the work asked to, or after a delay if it failed.
fn after_try(faults: &mut Backoff, tried: Result<Option<Duration>>) -> Option<Duration> {
    match tried {
        Ok(timer) => {
            *faults = Backoff::default();
            timer
        }
        Err(error) => {
            if faults.fail() {
                tracing::warn!("{}", error.explained());
            }
            faults.left()
        }
    }
}

/// Returns once it is poked, the hub's file may have changed, or the timer has run out.
fn sleep(wake: &Wake, watcher: Option<&Watcher>, timer: Option<Duration>) -> Result<()> {
    let deadline = timer.map(|timer| Instant::now() + timer);
    loop {
        let left = deadline.map(|at| at.saturating_duration_since(Instant::now()));
        let timer = left.into_iter().chain(watcher.and_then(Watcher::next_look)).min();
        let sources = [wake.as_fd()].into_iter().chain(watcher.map(AsFd::as_fd));
        let mut sources: Vec<_> = sources.map(|it| PollFd::new(it, PollFlags::POLLIN)).collect();
        let rounded_up = timer.map(|timer| timer.as_micros().div_ceil(1000).min(60_000) as u16);
        let _ = poll(&mut sources, PollTimeout::from(rounded_up));
        let was_poked = sources[0].any().unwrap_or(true);
        if was_poked {
            wake.drain();
        }
        let has_changed = watcher.map_or(Ok(false), Watcher::changed)?;
        if was_poked || has_changed || left == Some(Duration::ZERO) {
            return Ok(());
        }
    }
}

fn file_at(path: &Path) -> Result<(u64, u64)> {
    path.metadata().map(|file| (file.dev(), file.ino())).at(path)
}

impl Dispatcher {
    fn open(node_folder: &Path, repository: &Path) -> Result<Self> {
        let file = file_at(repository)?;
        let hub = Hub::open_stale(Node::at(node_folder.into())?, repository)?;
        let (roll, replies, proposals, landers, followers) = Default::default();
        Ok(Self { hub, file, roll, replies, proposals, landers, followers })
    }

    /// One look at the hub. Says how soon to look again, if any work is under way or waiting.
    /// It fails only if the hub cannot be read: each part of the work keeps its errors to itself.
    fn pass(&mut self) -> Result<Option<Duration>> {
        if file_at(self.hub.repo.path())? != self.file {
            return Err(Error::unavailable("the hub's file was replaced", "it is opened again"));
        }
        self.hub.node = Node::at(self.hub.node.folder.clone())?;
        let hub = &self.hub;
        hub.refresh()?;
        let has_changes = self.roll.pass_on_changes(hub)?;
        let mut timers = vec![self.roll.patrol(hub)];
        if hub.link.role() == Role::Hub && hub.cares_for(NODE_LOGIN) {
            if has_changes || self.replies.left() == Some(Duration::ZERO) {
                let said = unheard::answer(hub).and(notices::announce(hub));
                after_try(&mut self.replies, said.map(|()| None));
            }
            if has_changes || self.proposals.is_due() {
                after_try(&mut self.proposals, accept_by_policy(hub).map(|()| None));
            }
            timers.extend([places::next_lapse(hub)?, self.replies.left(), self.proposals.left()]);
            timers.extend([self.keep_lander(has_changes), self.keep_upstream_follower()?]);
        }
        Ok(timers.into_iter().flatten().min())
    }

    /// Starts the process that follows the upstream, if the hub has one.
    fn keep_upstream_follower(&mut self) -> Result<Option<Duration>> {
        let (hub, folder) = (&self.hub, self.hub.upstream_follower());
        if hub.settings().ok().is_none_or(|settings| settings.follow.is_none()) {
            return Ok(None);
        }
        self.followers.forget_if_calm();
        if !folder.is_there()
            && self.followers.fail()
            && let Err(error) = spawn::detached(hub.command("follow", &[])?, &folder.log())
        {
            tracing::warn!("{}", error.explained());
        }
        Ok(Some(PATROL))
    }

    /// Starts the lander if a check-in is due. Each start counts as a failure until nothing is due
    /// any more or the hub has received something, so a lander that keeps dying is started ever
    /// more seldom.
    fn keep_lander(&mut self, has_changes: bool) -> Option<Duration> {
        let (hub, trouble) = (&self.hub, Trouble::of_lander(&self.hub));
        if has_changes {
            self.landers = Backoff::default();
            trouble.clear();
        }
        if hub.lander().is_there() {
            return Some(PATROL);
        }
        if !self.landers.is_due() {
            return self.landers.left();
        }
        // The log is read before a new lander adds to it.
        let died_of = (self.landers.failures > 0).then(|| last_words(&hub.lander()));
        match start_lander(hub) {
            Ok(false) if self.landers.failures == 0 => {}
            Ok(false) => {
                self.landers = Backoff::default();
                trouble.clear();
            }
            Ok(true) => {
                if let Some(cause) = died_of {
                    trouble.report(&cause, &self.landers, || hub.reopen());
                }
                self.landers.fail();
            }
            Err(error) => {
                tracing::warn!("{}", error.explained());
                self.landers.fail();
                trouble.report(&error, &self.landers, || hub.reopen());
            }
        }
        self.landers.left()
    }
}
