//! The dispatcher's thread that waits on the hub by long polling, through any lost connection.

use std::path::Path;
use std::time::Duration;

use crate::base::error::Result;
use crate::base::files;
use crate::hub::Hub;
use crate::hub::remote::joined::{Joined, POLL_SECONDS, follower};
use crate::hub::unit_folder::UnitFolder;
use crate::node::Node;
use crate::node::membership::Membership;
use crate::session;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub(crate) fn run(membership: &Membership, wake: &Path) {
    let _held = follower(membership).take();
    let (mut pause, mut told) = (FIRST_PAUSE, String::new());
    loop {
        let Err(error) = follow(membership, wake, || (pause, told) = (FIRST_PAUSE, String::new()));
        if told != error.message {
            tracing::warn!("{}", error.explained());
            told = error.message;
        }
        // At random, so that a hub that comes back is not met by all its nodes at once.
        std::thread::sleep(pause.mul_f64(rand::random_range(0.5..1.0)));
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

fn follow(
    membership: &Membership,
    wake: &Path,
    mut on_answer: impl FnMut(),
) -> Result<std::convert::Infallible> {
    let joined = Joined::open(membership.clone())?;
    let (mut seconds, mut passed_on) = (0, None);
    loop {
        joined.poll(seconds)?;
        on_answer();
        let last = joined.last_answer().map(|last| Some((last.cursor, last.facts)))?;
        if last != passed_on {
            ocx2_hook::poke(wake);
            passed_on = last;
        }
        if joined.missed().exists() {
            files::remove(&joined.missed())?;
            resume(membership)?;
        }
        seconds = POLL_SECONDS;
    }
}

/// Wakes the sessions that missed the hub, so that they need not wait out their delays.
fn resume(membership: &Membership) -> Result<()> {
    let hub = Hub::open(Node::at(membership.node.folder.clone())?, &membership.clone_path())?;
    let mut units = UnitFolder::all(&hub);
    units.retain(|(record, login)| UnitFolder::of(&hub, record, login).outbox().exists());
    for (record, login) in hub.waiting_unit_names()? {
        if hub.unit(&record, &login)?.is_some_and(|unit| hub.is_mine(&unit) && !unit.stopped) {
            units.push((record, login));
        }
    }
    units.sort();
    units.dedup();
    for (record, login) in &units {
        if let Err(error) = session::wake_or_start(&hub, record, login) {
            tracing::warn!("`{login}` on {record}: {}", error.explained());
        }
    }
    Ok(())
}
