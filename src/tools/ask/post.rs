//! The tool `post`, which adds an entry to a record.

use ocx2_protocol::message;
use ocx2_protocol::run::Names;
use ocx2_protocol::signal::Signal;

use crate::context::inputs::entry_text;
use crate::hub::push::Push;
use crate::hub::records::{Entry, Record};
use crate::hub::signing::check_text;
use crate::session::asked;
use crate::tools::common::arguments::require_words;
use crate::tools::common::attaching::Attaching;
use crate::tools::common::prelude::*;

/// The most entries that come back as `since`.
const UNREAD: usize = 200;

/// Adds an entry to a ticket or thread. The agents on it take it as their next input.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Post {
    /// A hash prefix or a URL.
    pub record: String,
    /// Markdown, kept byte for byte.
    #[schemars(extend("x-prose" = "lines"))]
    pub text: String,
    /// The newest entry that you have read; those after it come back as `since`. In a thread, the
    /// post that this replies to.
    pub after: Option<String>,
    /// Give the entry only to the agent with this login.
    #[serde(default)]
    pub to: Vec<String>,
    #[serde(flatten)]
    pub files: Attaching,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Written {
    pub record: String,
    pub entry: Option<String>,
    /// The record's page, when the hub is up.
    pub url: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Posted {
    #[serde(flatten)]
    pub written: Written,
    /// With `after`: the newest 200 entries between that one and this, oldest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Vec<Unread>>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Unread {
    pub entry: String,
    pub sender: String,
    pub text: String,
}

fn between(hub: &Hub, read: &Entry, own: &str) -> Result<Vec<Unread>> {
    let later = hub.entries(&read.record, read.seq)?.into_iter();
    let later: Vec<_> = later.take_while(|entry| entry.hash != own).collect();
    let unread = |entry: &Entry| {
        let text = entry_text(hub, &entry.hash)?;
        Ok(Unread { entry: entry.hash.clone(), sender: entry.sender.clone(), text })
    };
    later[later.len().saturating_sub(UNREAD)..].iter().map(unread).collect()
}

fn entry_on(call: &Call, record: &Record, name: &str) -> Result<Entry> {
    let entry = call.hub()?.entry(name)?;
    if entry.record != record.hash {
        let message = format!("entry {} is not on {}", short(&entry.hash), short(&record.hash));
        return Err(Error::bad_input(message, "name one of this record's entries"));
    }
    Ok(entry)
}

impl Tool for Post {
    const SPEC: Spec = Spec::new("post", HelpGroup::Ask, Need::Nothing, Effect::Writes)
        .everywhere()
        .everyday()
        .words(&["record", "text"])
        .terminal_only(&["attach"])
        .on_first_page();
    type Output = Posted;

    fn run(self, call: &Call) -> Result<Posted> {
        let (hub, record) = (call.hub()?, call.writable_record(&self.record)?);
        require_words(&self.text, "text", "give some, or `-` to read standard input")?;
        let text = if self.to.is_empty() {
            self.text
        } else {
            message::entry(&self.text, &Signal::Note { to: Names(self.to) })
        };
        check_text(&text)?;
        let after = self.after.map(|name| entry_on(call, &record, &name)).transpose()?;
        let mut push = Push::from(&call.user()?);
        self.files.read(call)?.add(call, &mut push, &record.hash)?;
        let entry = push.entry(&record, &text, after.as_ref().map(|it| &*it.hash))?;
        hub.send(&push)?;
        asked::nudge(hub, &record.hash)?;
        let since = after.map(|read| between(hub, &read, &entry)).transpose()?;
        let written = Written { url: hub.url_of(&record), record: record.hash, entry: Some(entry) };
        Ok(Posted { written, since })
    }
}
