//! A push: artifacts from one login that reach the hub together or not at all.

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::{SignedDuration, Timestamp};
use ocx2_fossil::{Artifact, Attachment, Control, ForumPost, Tag, TicketChange, WikiPage};
use ocx2_protocol::report::Attached;
use ocx2_protocol::short;
use serde::{Deserialize, Serialize};

use super::Hub;
use super::records::{Record, RecordKind};
use super::writes::{self, Write};
use crate::base::error::{Error, Kind, Result};
use crate::base::random::random_hex;
use crate::base::{fault, files};

const MARKDOWN: &str = "text/x-markdown";
/// How much of an attachment's path goes into its name, which must be a file's.
const LISTED_BYTES: usize = 200;

#[derive(Default)]
pub struct Push {
    pub login: String,
    artifacts: Vec<Vec<u8>>,
    /// The hashes that Fossil must take as structural artifacts, and not as the content of files.
    structural: Vec<String>,
    latest: Timestamp,
    /// By ticket, the date that a change of its fields must come after.
    to_outdate: BTreeMap<String, Timestamp>,
}

/// A push on disk.
#[derive(Serialize, Deserialize)]
struct Saved {
    v: u32,
    login: String,
    structural: Vec<String>,
    artifacts: Vec<String>,
}

impl Push {
    pub fn from(login: &str) -> Self {
        Self { login: login.into(), ..Self::default() }
    }

    /// A date later than any in the push, since dates order the artifacts of one push.
    pub fn date(&mut self) -> Timestamp {
        self.latest = Timestamp::now().max(just_after(self.latest));
        self.latest
    }

    /// Makes every date from now on later than `earlier`.
    pub fn follow(&mut self, earlier: Timestamp) {
        self.latest = self.latest.max(earlier);
    }

    pub fn add(&mut self, artifact: &Artifact) -> Result<String> {
        let bytes = artifact.to_bytes()?;
        let hash = ocx2_fossil::hash(&bytes);
        self.artifacts.push(bytes);
        self.structural.push(hash.clone());
        writes::note(Write::Artifact(hash.clone()));
        Ok(hash)
    }

    /// Adds one artifact that sets these tags, and gives its hash.
    pub(crate) fn tags(&mut self, tags: Vec<Tag>) -> Result<String> {
        let (date, user) = (self.date(), self.login.clone());
        self.add(&Artifact::Control(Control { date, user, tags }))
    }

    /// Adds a file's content. Fossil would obey one that reads as an artifact, so that is refused.
    pub fn file(&mut self, name: &str, bytes: Vec<u8>) -> Result<String> {
        if ocx2_fossil::looks_like_artifact(&bytes) {
            let message = format!("Fossil would read {name} as one of its own artifacts");
            return Err(Error::refused(message, "add a line to the end of that file"));
        }
        let hash = ocx2_fossil::hash(&bytes);
        self.artifacts.push(bytes);
        Ok(hash)
    }

    pub fn attach(&mut self, record: &Record, name: &str, mut bytes: Vec<u8>) -> Result<Attached> {
        if ocx2_fossil::looks_like_artifact(&bytes) {
            bytes.extend(b"\n(ocx2 added this line, so that Fossil takes the file as text.)\n");
        }
        let hash = ocx2_fossil::hash(&bytes);
        // Fossil lists only the newest attachment of each name.
        let plain = |it: char| if it.is_alphanumeric() || "._-".contains(it) { it } else { '_' };
        let tail = &name[name.ceil_char_boundary(name.len().saturating_sub(LISTED_BYTES))..];
        let listed = format!("{}-{}", short(&hash), tail.chars().map(plain).collect::<String>());
        self.attach_as(&record.hash, &listed, bytes)?;
        Ok(Attached { name: name.into(), hash })
    }

    /// Attaches a file under just this name, in place of any other that has it.
    pub(crate) fn attach_as(&mut self, record: &str, name: &str, bytes: Vec<u8>) -> Result<String> {
        let (file, name, target) = (Some(self.file(name, bytes)?), name.into(), record.into());
        let (date, user, comment) = (self.date(), self.login.clone(), None);
        self.add(&Artifact::Attachment(Attachment { name, target, file, comment, date, user }))
    }

    /// Changes a ticket's fields, with a comment unless `text` is empty.
    pub fn change_ticket(
        &mut self,
        ticket: &str,
        fields: &[(&str, &str)],
        text: &str,
    ) -> Result<String> {
        let earlier = self.to_outdate.get(ticket).filter(|_| !fields.is_empty()).copied();
        let login = self.login.clone();
        let comment = [("icomment", text), ("mimetype", MARKDOWN), ("login", &login)];
        let fields = fields.iter().chain(comment.iter().filter(|_| !text.is_empty()));
        let fields: BTreeMap<_, _> =
            fields.map(|&(name, value)| (name.into(), value.into())).collect();
        let date = self.date().max(earlier.map_or(Timestamp::MIN, just_after));
        let change = TicketChange { ticket: ticket.into(), date, user: login, fields };
        self.add(&Artifact::Ticket(change))
    }

    /// Adds a forum post, of which `place` gives the title, or else the thread and what it answers.
    fn post(&mut self, place: ForumPost, text: &str) -> Result<String> {
        let (date, user, mimetype) = (self.date(), self.login.clone(), Some(MARKDOWN.into()));
        self.add(&Artifact::Forum(ForumPost { date, user, mimetype, text: text.into(), ..place }))
    }

    /// Adds an entry. In a thread it is a reply to `reply_to`, or else to the first post.
    pub fn entry(&mut self, record: &Record, text: &str, reply_to: Option<&str>) -> Result<String> {
        if record.kind == RecordKind::Ticket {
            return self.change_ticket(&record.hash, &[], text);
        }
        let (root, reply_to) = (record.hash.clone(), reply_to.unwrap_or(&record.hash).into());
        self.post(
            ForumPost { root: Some(root), reply_to: Some(reply_to), ..ForumPost::default() },
            text,
        )
    }

    /// Opens a ticket under a hash from `new_ticket`, and gives its first entry's hash.
    pub fn ticket(&mut self, hash: &str, title: &str, text: &str) -> Result<String> {
        let fields = [("title", title), ("status", "Open"), ("type", "Feature_Request")];
        self.change_ticket(hash, &fields, text)
    }

    /// Starts a thread, whose hash is that of its first post.
    pub fn thread(&mut self, title: &str, text: &str) -> Result<String> {
        self.post(ForumPost { title: Some(title.into()), ..ForumPost::default() }, text)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let artifacts = self.artifacts.iter().map(|bytes| STANDARD.encode(bytes)).collect();
        let (login, structural) = (self.login.clone(), self.structural.clone());
        files::write_json(path, &Saved { v: 1, login, structural, artifacts })
    }

    pub fn load(path: &Path) -> Result<Option<Self>> {
        let Some(saved) = files::read_json::<Saved>(path)? else { return Ok(None) };
        let artifacts: Result<_, _> =
            saved.artifacts.iter().map(|text| STANDARD.decode(text)).collect();
        let artifacts = artifacts.map_err(|why| {
            Error::unavailable(format!("{} is damaged: {why}", path.display()), "delete it")
        })?;
        Ok(Some(Self { artifacts, structural: saved.structural, ..Self::from(&saved.login) }))
    }

    pub(crate) fn artifacts(&self) -> &[Vec<u8>] {
        &self.artifacts
    }

    /// The hash of the artifact that was added last.
    pub fn last(&self) -> Option<&str> {
        self.structural.last().map(String::as_str)
    }
}

fn just_after(date: Timestamp) -> Timestamp {
    date.saturating_add(SignedDuration::from_millis(1)).unwrap_or(date)
}

pub fn new_ticket() -> String {
    random_hex(20)
}

impl Hub {
    /// Makes a push date its changes of a ticket's fields after those that the hub has. Fossil's
    /// pages show the value with the latest date, and an earlier writer's clock may have been
    /// ahead.
    pub(crate) fn follow_fields(&self, push: &mut Push, ticket: &str) -> Result<()> {
        let dated = self.value("SELECT dated FROM record WHERE hash = ?1", [ticket])?;
        let dated = dated.and_then(|dated| Timestamp::from_millisecond(dated).ok());
        push.to_outdate.extend(dated.map(|dated| (ticket.to_owned(), dated)));
        Ok(())
    }

    /// Adds a version of a wiki page. It is dated after the others, so that Fossil shows it too.
    pub(crate) fn add_page(&self, push: &mut Push, name: &str, text: String) -> Result<String> {
        let parent = self.wiki_versions(name)?.pop().map(|version| version.hash);
        let earlier = parent.as_ref().map(|hash| self.repo.artifact(hash)).transpose()?.flatten();
        push.follow(earlier.map_or(Timestamp::MIN, |page| page.date()));
        let (date, user, mimetype) = (push.date(), push.login.clone(), Some(MARKDOWN.into()));
        let name = name.into();
        push.add(&Artifact::Wiki(WikiPage { name, date, user, parent, mimetype, text }))
    }

    /// Sends a push and reads it back, since Fossil can drop what it is sent and report success.
    pub fn send(&self, push: &Push) -> Result<()> {
        fault::point("sending", &push.login);
        let pushed = self.link.push(&self.repo, &push.login, &push.artifacts);
        pushed.map_err(|error| match self.repo.path().exists() {
            true => error,
            // The file was there when it was opened, so it is not the caller's mistake, and may be back soon.
            false => Error { kind: Kind::Unavailable, ..error },
        })?;
        fault::point("sent", &push.login);
        self.read_back(push)
    }

    /// Fails unless the hub has all of a push.
    pub(crate) fn read_back(&self, push: &Push) -> Result<()> {
        for hash in push.artifacts.iter().map(|bytes| ocx2_fossil::hash(bytes)) {
            let kept = match push.structural.contains(&hash) {
                true => self.repo.arrival(&hash)?.is_some(),
                false => self.repo.has(&hash)?,
            };
            if !kept {
                return Err(Error::refused(
                    format!("the hub did not keep artifact {} from `{}`", short(&hash), push.login),
                    "check that the login may check in, and that the artifact is not shunned",
                ));
            }
        }
        self.refresh()
    }

    /// Posts one entry that ends in a signed message, and gives its hash.
    pub(crate) fn say(
        &self,
        login: &str,
        record: &Record,
        text: &str,
        said: &impl Serialize,
    ) -> Result<String> {
        let mut push = Push::from(login);
        let entry = self.signed_entry(&mut push, record, text, said)?;
        self.send(&push).map(|()| entry)
    }
}
