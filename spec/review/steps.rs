//! The steps that these tests share.

use jiff::Timestamp;
use ocx2_fossil::{Artifact, Control, Tag, TagKind, TicketChange};
use serde_json::{Value, json};

use crate::support::{World, eventually, text};

/// Passes unless the tree has both `a` and `b`, so that two green branches can merge red.
pub const NOT_BOTH: &str = "! ls a b 2>/dev/null || { printf '%s are here\\n' both; false; }";

/// A hub with one file, `NOT_BOTH`, and a developer, `ann`.
pub fn project() -> World {
    let world = World::with(&[("notes", "one\n")], NOT_BOTH);
    world.login("ann", "vrw");
    world
}

pub fn future() -> Timestamp {
    "2099-01-01T00:00:00Z".parse().unwrap()
}

/// A ticket, and the check-in that `bot` made for it.
pub struct Work {
    pub record: String,
    pub checkin: String,
}

/// A folder that sandboxes can read, so that a test says when a process may go on.
pub struct Gates {
    folder: String,
}

impl Gates {
    pub fn of(world: &World) -> Self {
        let folder = world.write("gates/shut", "").parent().unwrap().display().to_string();
        Self { folder }
    }

    /// For `--set`.
    pub fn shown(&self) -> String {
        format!("sandbox.read_only={}", json!([self.folder]))
    }

    /// A shell line that waits until the gate is open.
    pub fn wait(&self, gate: &str) -> String {
        format!("until [ -e {}/{gate} ]; do sleep 0.05; done", self.folder)
    }

    pub fn open(&self, gate: &str) {
        std::fs::write(format!("{}/{gate}", self.folder), "").unwrap();
    }
}

/// What these tests do with a world.
pub trait Steps {
    fn world(&self) -> &World;

    #[track_caller]
    fn work(&self, title: &str, line: &str, more: &[&str]) -> Work {
        let record = self.world().ticket(title);
        let report = self.world().turn(&record, line, more);
        assert_eq!(report["outcome"], "committed", "{report}");
        Work { record, checkin: text(&report["checkin"]) }
    }

    #[track_caller]
    fn pass(&self, checkin: &str) {
        self.world().ok(&["--user", "ann", "audit", checkin, "pass", "Good"]);
    }

    #[track_caller]
    fn passed_work(&self, title: &str, line: &str, more: &[&str]) -> Work {
        let work = self.work(title, line, more);
        self.pass(&work.checkin);
        work
    }

    /// The open leaves of trunk, by Fossil's own tables.
    fn trunk_leaves(&self) -> Vec<String> {
        self.world().sql(
            "SELECT uuid FROM leaf JOIN blob USING(rid) JOIN tagxref USING(rid) JOIN tag USING(tagid)
             WHERE tagname = 'branch' AND value = 'trunk'",
        )
    }

    #[track_caller]
    fn trunk(&self) -> String {
        let mut leaves = self.trunk_leaves();
        assert_eq!(leaves.len(), 1, "trunk is forked: {leaves:?}");
        leaves.remove(0)
    }

    fn status(&self, ticket: &str) -> String {
        self.world().sql(&format!("SELECT status FROM ticket WHERE tkt_uuid = '{ticket}'")).concat()
    }

    /// By a push, since `fossil ticket set` gives up when it meets another writer.
    fn set_field(&self, ticket: &str, field: &str, value: &str) {
        self.push_field("boss", "boss", Timestamp::now(), ticket, (field, value));
    }

    /// A tag's value, as Fossil shows it.
    fn tag_on(&self, checkin: &str, name: &str) -> String {
        let query = format!(
            "SELECT value FROM tagxref JOIN tag USING(tagid) JOIN blob USING(rid)
             WHERE uuid = '{checkin}' AND tagname = '{name}'"
        );
        self.world().sql(&query).concat()
    }

    /// Pushes, as `sender`, a tag that claims `user` and `date`.
    fn push_tag(
        &self,
        sender: &str,
        user: &str,
        date: Timestamp,
        checkin: &str,
        tag: (&str, &str),
    ) {
        let (name, target, value) = (tag.0.into(), Some(checkin.into()), Some(tag.1.into()));
        let tags = vec![Tag { kind: TagKind::Add, name, target, value }];
        self.world().push_as(sender, &Artifact::Control(Control { date, user: user.into(), tags }));
    }

    /// Pushes, as `sender`, a ticket change that claims `user` and `date`.
    fn push_field(
        &self,
        sender: &str,
        user: &str,
        date: Timestamp,
        ticket: &str,
        field: (&str, &str),
    ) {
        let fields = [(field.0.into(), field.1.into())].into();
        let change = TicketChange { ticket: ticket.into(), date, user: user.into(), fields };
        self.world().push_as(sender, &Artifact::Ticket(change));
    }

    /// A person's checkout of the hub's own file, in the folder `name`.
    fn open_checkout(&self, name: &str) {
        self.world().fossil_in("", &["open", "hub.fossil", "--workdir", name]).exits(0);
    }

    /// A person's commit of one new file in such a checkout.
    #[track_caller]
    fn commit_by_hand(&self, checkout: &str, file: &str, more: &[&str]) -> String {
        let world = self.world();
        world.write(&format!("{checkout}/{file}"), format!("{file}\n"));
        world.fossil_in(checkout, &["add", file]).exits(0);
        world.fossil_in(checkout, &[&["commit", "-m", file], more].concat()).exits(0);
        world.checkins().pop().unwrap()
    }

    fn queue(&self) -> Vec<Value> {
        self.world().ok(&["queue"])["items"].as_array().unwrap().clone()
    }

    /// Waits until the queue has an item on `record` whose reason holds `words`.
    #[track_caller]
    fn await_queued(&self, record: &str, words: &str) -> Value {
        let mut found = None;
        eventually(&format!("`{words}` in the queue"), || {
            let fits = |it: &Value| it["record"] == record && text(&it["why"]).contains(words);
            found = self.queue().into_iter().find(fits);
            found.is_some()
        });
        found.unwrap()
    }

    #[track_caller]
    fn await_messages(&self, record: &str, kind: &str, count: usize) -> Vec<Value> {
        let messages = || self.world().messages(record, kind);
        eventually(&format!("{kind} {count}"), || messages().len() >= count);
        messages()
    }

    #[track_caller]
    fn await_closed(&self, ticket: &str) {
        eventually("the ticket's closing", || self.status(ticket) == "Closed");
    }

    /// The content of a report's attachment.
    #[track_caller]
    fn attached(&self, report: &Value, name: &str) -> String {
        let all = report["attachments"].as_array().unwrap();
        let found = all.iter().find(|it| it["name"] == name);
        self.world()
            .fossil(&["artifact", &text(&found.unwrap_or_else(|| panic!("{report}"))["hash"])])
    }
}

impl Steps for World {
    fn world(&self) -> &World {
        self
    }
}
