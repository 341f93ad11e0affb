//! Random histories of a hub, with every kind of artifact and dates in no order.

use jiff::Timestamp;
use ocx2::hub::Hub;
use ocx2_fossil::{
    Artifact, Attachment, Checkin, Control, ForumPost, Tag, TagKind, TechNote, WikiPage,
};
use ocx2_protocol::message;
use ocx2_protocol::report::{Outcome, Report};
use ocx2_protocol::unit::Unit;
use rand::prelude::*;
use serde_json::{Value, json};

use super::ticket_change;

pub const LOGINS: [(&str, &str); 4] = [("ann", "v"), ("sam", "c"), ("bot", "i"), ("ci", "i")];
const TICKETS: [&str; 2] =
    ["1111111111111111111111111111111111111111", "2222222222222222222222222222222222222222"];
const BRANCHES: [&str; 3] = ["rel1", "rel2", "other"];

pub struct Author {
    pub dice: StdRng,
    checkins: Vec<String>,
    threads: Vec<String>,
    proposals: Vec<String>,
    /// Check-ins that their children are sent ahead of.
    withheld: Vec<(String, Artifact)>,
}

fn hash(artifact: &Artifact) -> String {
    ocx2_fossil::hash(&artifact.to_bytes().unwrap())
}

impl Author {
    pub fn new(seed: u64, checkins: Vec<String>) -> Self {
        let (threads, proposals, withheld) = Default::default();
        Self { dice: StdRng::seed_from_u64(seed), checkins, threads, proposals, withheld }
    }

    fn one_of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.dice).unwrap().clone()
    }

    fn date(&mut self) -> Timestamp {
        Timestamp::from_second(self.dice.random_range(1_700_000_000..1_700_900_000)).unwrap()
    }

    fn recent_checkin(&mut self) -> String {
        let recent = self.checkins[self.checkins.len().saturating_sub(3)..].to_vec();
        self.one_of(&recent)
    }

    /// The next request to the hub: its sender and its artifacts.
    pub fn next(&mut self, hub: &Hub) -> (String, Vec<Artifact>) {
        let mut units = hub.newest_units(&ocx2::hub::shown::Shown::All, u32::MAX, 0).unwrap();
        units.sort_by_key(|unit| (unit.record.clone(), unit.login.clone()));
        let user = self.one_of(&["boss", "boss", "ann", "ann", "sam", "ci"]);
        let ticket = self.one_of(&TICKETS);
        let artifact = match self.dice.random_range(0..20) {
            0..4 if !units.is_empty() => {
                let unit = self.one_of(&units);
                return (unit.login.clone(), self.turn(&unit));
            }
            0..7 => return ("boss".into(), vec![self.run(ticket)]),
            7 if !self.withheld.is_empty() => {
                let (sender, checkin) = self.withheld.remove(0);
                return (sender, vec![checkin]);
            }
            7..10 => {
                let parent = self.checkin(user);
                let child = self.checkin(user);
                if self.dice.random_bool(0.3) {
                    self.withheld.push((user.into(), parent));
                    return (user.into(), vec![child]);
                }
                return (user.into(), vec![parent, child]);
            }
            10..14 => self.control(user),
            14..16 => self.signal(user, ticket),
            16..18 => {
                let (status, priority) = (self.one_of(&["Open", "Open", "Closed"]), "High");
                let fields = [("title", user), ("status", status), ("priority", priority)];
                let fields = [self.one_of(&fields), ("icomment", self.one_of(&["Words", ""]))];
                let named = self.one_of(&[user, user, user, "boss"]);
                ticket_change(named, ticket, self.date(), &fields)
            }
            _ => self.other(user, ticket),
        };
        (user.into(), vec![artifact])
    }

    fn saying(&mut self, user: &str, ticket: &str, mut said: Value) -> Artifact {
        said["v"] = 1.into();
        ticket_change(user, ticket, self.date(), &[("icomment", &message::entry("", &said))])
    }

    fn run(&mut self, ticket: &str) -> Artifact {
        let follows = json!([{"record": "self"}, {"record": "self", "attachments": ["*"]}]);
        let mut run = self.one_of(&[
            json!({"login": "bot", "subscriptions": follows}),
            json!({"login": "bot", "subscriptions": follows, "node": ["a", "b"]}),
            json!({"login": "ci", "subscriptions": [{"branch": "rel*"}, {"attention": true}],
                "closing": {"check": "true", "tag": "ci"}}),
            json!({"login": "ci", "subscriptions": [{"branch": "*"}], "closing": {"verdict": true}}),
        ]);
        (run["ocx"], run["process"]) = ("run".into(), json!({"command": ["true"]}));
        self.saying("boss", ticket, run)
    }

    fn turn(&mut self, unit: &Unit) -> Vec<Artifact> {
        let Unit { record, login, .. } = unit;
        if unit.claim.is_none() && unit.run().is_some_and(|run| run.is_pooled()) {
            let seconds = self.one_of(&[0, 9_000]);
            let claim = json!({"ocx": "claim", "login": login, "node": "a", "seconds": seconds});
            return vec![self.saying(login, record, claim)];
        }
        let mut checkin = self.checkin(login);
        if let Artifact::Checkin(Checkin { date, .. }) = &mut checkin {
            *date -= jiff::SignedDuration::from_hours(1_000);
        }
        *self.checkins.last_mut().unwrap() = hash(&checkin);
        let report = Report {
            ocx: "report".into(),
            record: record.clone(),
            login: login.clone(),
            run: unit.governing().map(|it| it.0.to_owned()).unwrap_or_default(),
            answers: unit.pending.iter().take(2).map(|input| input.hash.clone()).collect(),
            outcome: self.one_of(&[Outcome::Committed, Outcome::Committed, Outcome::Failed]),
            checkin: Some(hash(&checkin)),
            claim: unit.claim.as_ref().map(|claim| claim.hash.clone()),
            ..Report::default()
        };
        let proposal = json!({"ocx": "proposal", "login": login, "branch": "trunk"});
        let proposal = self.saying(login, record, proposal);
        self.proposals.push(hash(&proposal));
        vec![checkin, self.saying(login, record, json!(report)), proposal]
    }

    fn checkin(&mut self, user: &str) -> Artifact {
        let (name, value) = ("branch".into(), Some(self.one_of(&BRANCHES).into()));
        let tag = Tag { kind: TagKind::Propagate, name, target: None, value };
        let checkin = Artifact::Checkin(Checkin {
            comment: "A change".into(),
            date: self.date(),
            user: user.into(),
            parents: vec![self.recent_checkin()],
            tags: self.dice.random_bool(0.4).then_some(tag).into_iter().collect(),
            ..Checkin::default()
        });
        self.checkins.push(hash(&checkin));
        checkin
    }

    fn control(&mut self, user: &str) -> Artifact {
        let (branch, root) = (self.one_of(&BRANCHES), self.checkins[0].clone());
        let (kind, name, value) = self.one_of(&[
            (TagKind::Propagate, "branch", branch),
            (TagKind::Propagate, "branch", branch),
            (TagKind::Add, "parent", &root),
            (TagKind::Add, "date", "2020-01-01 00:00:00"),
            (TagKind::Add, "user", "sam"),
            (TagKind::Add, "audited", "pass: Good"),
            (TagKind::Add, "audited", "fail: Bad"),
            (TagKind::Cancel, "audited", "Withdrawn"),
            (TagKind::Add, "ci", "red"),
        ]);
        // No check-in can be its own parent.
        let name = if self.checkins.len() <= 3 && name == "parent" { "comment" } else { name };
        let (target, value) = (Some(self.recent_checkin()), Some(value.into()));
        let tags = vec![Tag { kind, name: name.into(), target, value }];
        // Dated after every check-in, so that Fossil's own tables follow it.
        let date = self.date() + jiff::SignedDuration::from_hours(1_000);
        Artifact::Control(Control { date, user: user.into(), tags })
    }

    fn signal(&mut self, user: &str, ticket: &str) -> Artifact {
        let (checkin, proposal) = (self.recent_checkin(), self.proposals.last().cloned());
        let outcome = self.one_of(&["queued", "landed", "conflict"]);
        let signal = self.one_of(&[
            json!({"ocx": "stop", "login": "bot"}),
            json!({"ocx": "restart", "login": "bot"}),
            json!({"ocx": "terminated", "login": "ci"}),
            json!({"ocx": "listen", "login": "bot", "record": TICKETS[0]}),
            json!({"ocx": "request", "to": "ci"}),
            json!({"ocx": "decision", "proposal": proposal.unwrap_or_default(), "accepted": true}),
            json!({"ocx": "landing", "checkin": checkin, "landed": checkin, "outcome": outcome}),
        ]);
        self.saying(user, ticket, signal)
    }

    fn other(&mut self, user: &str, ticket: &str) -> Artifact {
        let (date, user, text) = (self.date(), user.to_owned(), "Words".to_owned());
        let (name, root) = ("notes".to_owned(), self.threads.last().cloned());
        let post =
            ForumPost { date, user: user.clone(), text: text.clone(), ..ForumPost::default() };
        let title = Some("A thread".to_owned());
        match self.dice.random_range(0..6) {
            0 => Artifact::Wiki(WikiPage { name, date, user, text, ..WikiPage::default() }),
            1 => {
                let (id, comment) = (ticket.replace('1', "3"), name);
                Artifact::TechNote(TechNote {
                    id,
                    comment,
                    at: date,
                    date,
                    user,
                    mimetype: None,
                    text,
                })
            }
            2 => {
                let (target, file) = (ticket.into(), Some(ocx2_fossil::hash(b"41\n")));
                Artifact::Attachment(Attachment { name, target, file, comment: None, date, user })
            }
            3 if root.is_some() => {
                Artifact::Forum(ForumPost { reply_to: root.clone(), root, ..post })
            }
            4 if root.is_some() => {
                Artifact::Forum(ForumPost { edit_of: root.clone(), root, title, ..post })
            }
            _ => {
                let first = Artifact::Forum(ForumPost { title, ..post });
                self.threads.push(hash(&first));
                first
            }
        }
    }
}
