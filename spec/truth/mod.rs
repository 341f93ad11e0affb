//! The repository is the truth: who counts, in which order, and what a cache may never change.

mod clocks;
mod damage;
mod histories;
pub mod refold;
mod rights;
mod settings;
mod tickets;

use std::collections::BTreeMap;

use jiff::Timestamp;
use ocx2_fossil::{Artifact, TicketChange};

use crate::support::{World, text};

/// A hub with a developer, `ann`, a record, and a check-in for it that she has passed.
fn passed_work() -> (World, String, String) {
    let world = World::new();
    world.login("ann", "v");
    let record = world.ticket("Add the answer");
    let checkin = text(&world.turn(&record, "echo 42 > answer.txt", &[])["checkin"]);
    world.ok(&["--user", "ann", "audit", &checkin, "pass", "Good"]);
    (world, record, checkin)
}

impl World {
    /// Writes an artifact as Fossil's forms do: under a login, with no proof that it may check in.
    fn store_as(&self, login: &str, artifact: &Artifact) {
        ocx2_fossil::push_unchecked(&self.hub(), login, &[artifact.to_bytes().unwrap()]).unwrap();
    }

    fn change_as(&self, login: &str, ticket: &str, fields: &[(&str, &str)]) {
        self.store_as(login, &ticket_change(login, ticket, Timestamp::now(), fields));
    }

    /// Changes a login's capabilities, at a later second than all that the hub has received.
    fn give_later(&self, login: &str, capabilities: &str) {
        self.sql("UPDATE rcvfrom SET mtime = julianday(mtime) - 2 / 86400.0");
        self.fossil(&["user", "capabilities", login, capabilities]);
    }

    fn delete_index(&self) {
        std::fs::remove_dir_all(self.path("node/index")).unwrap();
    }
}

fn ticket_change(user: &str, ticket: &str, date: Timestamp, fields: &[(&str, &str)]) -> Artifact {
    let fields: BTreeMap<_, _> =
        fields.iter().map(|&(name, it)| (name.into(), it.into())).collect();
    Artifact::Ticket(TicketChange { ticket: ticket.into(), date, user: user.into(), fields })
}
