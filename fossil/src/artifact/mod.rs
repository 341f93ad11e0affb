//! Fossil's structural artifacts, as plain data.

mod cards;
mod read;
mod write;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use cards::looks_like_artifact;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Artifact {
    Checkin(Checkin),
    Ticket(TicketChange),
    Forum(ForumPost),
    Control(Control),
    Attachment(Attachment),
    Wiki(WikiPage),
    TechNote(TechNote),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checkin {
    pub comment: String,
    pub date: Timestamp,
    pub user: String,
    /// With a `baseline`, this holds only the files that differ from it. An empty hash then removes
    /// a file.
    pub files: Files,
    /// The primary parent, then those merged in.
    pub parents: Vec<String>,
    pub tags: Vec<Tag>,
    pub baseline: Option<String>,
    /// From each new name to the old one.
    pub renames: BTreeMap<String, String>,
}

pub type Files = BTreeMap<String, File>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    pub hash: String,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Plain,
    Executable,
    /// The content is the link's target.
    Link,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag {
    pub kind: TagKind,
    pub name: String,
    /// The tagged artifact. `None` means the artifact that carries the tag.
    pub target: Option<String>,
    pub value: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TagKind {
    Add,
    Cancel,
    Propagate,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TicketChange {
    pub ticket: String,
    pub date: Timestamp,
    pub user: String,
    /// A name that starts with `+` appends to its field.
    pub fields: BTreeMap<String, String>,
}

/// A thread's first post has a `title`; a reply has `reply_to`. Replies and edits have a `root`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ForumPost {
    pub date: Timestamp,
    pub user: String,
    pub root: Option<String>,
    pub title: Option<String>,
    pub reply_to: Option<String>,
    pub edit_of: Option<String>,
    pub mimetype: Option<String>,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Control {
    pub date: Timestamp,
    pub user: String,
    pub tags: Vec<Tag>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attachment {
    pub name: String,
    /// A ticket, a tech note or the name of a wiki page.
    pub target: String,
    /// The hash of the attached file. `None` removes the attachment.
    pub file: Option<String>,
    pub comment: Option<String>,
    pub date: Timestamp,
    pub user: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WikiPage {
    pub name: String,
    pub date: Timestamp,
    pub user: String,
    pub parent: Option<String>,
    pub mimetype: Option<String>,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TechNote {
    pub id: String,
    pub comment: String,
    /// Where the note stands on the timeline.
    pub at: Timestamp,
    pub date: Timestamp,
    pub user: String,
    pub mimetype: Option<String>,
    pub text: String,
}

impl Artifact {
    /// Reads an artifact, clear-signed or not. Bytes that are not UTF-8 become U+FFFD.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        read::artifact(bytes)
    }

    /// Fails rather than write what Fossil would drop or alter. Dates are cut to milliseconds.
    pub fn to_bytes(&self) -> crate::Result<Vec<u8>> {
        write::artifact(self)
    }

    /// Who the artifact claims to be from. Only its `Arrival` says who sent it.
    pub fn user(&self) -> &str {
        self.stamp().0
    }

    /// When the artifact claims to have been made.
    pub fn date(&self) -> Timestamp {
        *self.stamp().1
    }

    fn stamp(&self) -> (&str, &Timestamp) {
        match self {
            Self::Checkin(Checkin { user, date, .. })
            | Self::Ticket(TicketChange { user, date, .. })
            | Self::Forum(ForumPost { user, date, .. })
            | Self::Control(Control { user, date, .. })
            | Self::Attachment(Attachment { user, date, .. })
            | Self::Wiki(WikiPage { user, date, .. })
            | Self::TechNote(TechNote { user, date, .. }) => (user, date),
        }
    }
}

impl Checkin {
    /// Whether it has no parent and no file, like the one that a new repository starts with.
    pub fn is_blank(&self) -> bool {
        self.parents.is_empty() && self.files.is_empty()
    }
}

impl TagKind {
    fn sign(self) -> char {
        match self {
            Self::Add => '+',
            Self::Cancel => '-',
            Self::Propagate => '*',
        }
    }
}
