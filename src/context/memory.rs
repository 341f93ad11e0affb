//! Memory: a fold of the hub's `memory` messages. Nothing is changed in place; a correction, an
//! acceptance and a forgetting are each one more entry.

use std::collections::HashMap;

use ocx2_protocol::fold::Rank;
use ocx2_protocol::memory::{Note, Scope};
use ocx2_protocol::{VERSION, short};
use schemars::JsonSchema;
use serde::Serialize;

use crate::base::error::Result;
use crate::hub::Hub;
use crate::hub::records::Entry;

pub(crate) const KIND: &str = "memory";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Active,
    Proposed,
    Corrected,
    Expired,
    Forgotten,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Memory {
    /// The hash of its entry.
    pub id: String,
    pub scope: Scope,
    pub state: State,
    pub text: String,
    /// Who the hub received it from.
    pub author: String,
    /// What the author based it on. Default: the record.
    pub source: String,
    pub record: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<String>,
    /// When it expires, in Unix seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub corrects: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted_by: Option<String>,
    /// Where in the index its state last changed.
    #[serde(skip)]
    pub changed: i64,
}

impl Memory {
    /// Whether it is in force for the unit of `login` on `record`.
    pub(super) fn reaches(&self, record: &str, login: Option<&str>) -> bool {
        self.state == State::Active && self.concerns(record, login)
    }

    pub(crate) fn concerns(&self, record: &str, login: Option<&str>) -> bool {
        let is_for_login = self.login.is_none() || self.login.as_deref() == login;
        self.scope == Scope::Semantic || (self.record == record && is_for_login)
    }

    pub(crate) fn line(&self) -> String {
        format!("{} ({}, {})", one_line(&self.text), self.author, short(&self.id))
    }
}

/// Text that cannot begin a line of its own.
pub(crate) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[derive(Default)]
struct Fold {
    memories: Vec<Memory>,
    places: HashMap<String, usize>,
}

impl Fold {
    fn named(&mut self, id: Option<&String>, scope: Scope) -> Option<&mut Memory> {
        let place = *self.places.get(id?)?;
        Some(&mut self.memories[place]).filter(|memory| memory.scope == scope)
    }

    /// Ends what a memory corrects, and whatever that had been proposed to correct.
    fn supersede(&mut self, mut older: Option<String>, scope: Scope, seq: i64) {
        while let Some(memory) = self.named(older.as_ref(), scope) {
            if !matches!(memory.state, State::Active | State::Proposed) {
                return;
            }
            (memory.state, memory.changed) = (State::Corrected, seq);
            older = memory.corrects.clone();
        }
    }

    fn hear(&mut self, sent: Entry, note: Note) {
        let Entry { seq, hash, record, sender, rank, received, .. } = sent;
        let (scope, is_heeded) = (note.scope, rank >= Rank::Developer);
        if let Some(text) = note.text {
            // A retired login's facts wait until someone who is still heeded accepts them.
            let waits = !is_heeded || (note.proposed && scope == Scope::Semantic);
            if !waits {
                self.supersede(note.corrects.clone(), scope, seq);
            }
            self.places.insert(hash.clone(), self.memories.len());
            self.memories.push(Memory {
                id: hash,
                scope,
                state: if waits { State::Proposed } else { State::Active },
                text,
                author: sender,
                source: note.source.unwrap_or_else(|| record.clone()),
                record,
                login: note.login,
                until: note.seconds.map(|seconds| received + i64::from(seconds)),
                corrects: note.corrects,
                accepted_by: None,
                changed: seq,
            });
        } else if let Some(memory) = self.named(note.forgets.as_ref(), scope) {
            let is_disputed =
                !is_heeded && memory.state == State::Active && memory.author != sender;
            memory.state = if is_disputed { State::Proposed } else { State::Forgotten };
            memory.changed = seq;
        } else if let Some(memory) = self.named(note.accepts.as_ref(), scope)
            && is_heeded
            && memory.state == State::Proposed
        {
            (memory.state, memory.changed) = (State::Active, seq);
            memory.accepted_by = Some(sender);
            let older = memory.corrects.clone();
            self.supersede(older, scope, seq);
        }
    }
}

/// The project's facts and one record's own memory, or all memory, oldest first and in any state.
pub(crate) fn all(hub: &Hub, record: Option<&str>) -> Result<Vec<Memory>> {
    let mut fold = Fold::default();
    for (sent, note) in hub.memory_notes::<Note>(record)? {
        if note.v == VERSION {
            fold.hear(sent, note);
        }
    }
    let now = hub.now();
    for memory in fold.memories.iter_mut().filter(|memory| memory.state == State::Active) {
        if memory.until.is_some_and(|until| until <= now) {
            memory.state = State::Expired;
        }
    }
    Ok(fold.memories)
}
