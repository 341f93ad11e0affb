use schemars::JsonSchema;
use serde::Deserialize;

use super::post::{Written, check_text};
use crate::error::{Error, Result};
use crate::hub::parcel::{Parcel, new_ticket};
use crate::node::dispatch;
use crate::tools::{Call, Effect, Job, Need, Spec, Tool};

/// Opens a ticket or a forum thread.
#[derive(Deserialize, JsonSchema)]
pub struct Create {
    /// Its title.
    pub title: String,
    /// Its first entry.
    #[serde(default)]
    pub text: String,
    /// A forum thread instead of a ticket.
    #[serde(default)]
    pub thread: bool,
}

impl Tool for Create {
    const SPEC: Spec =
        Spec::new("create", Job::Ask, Need::Nothing, Effect::Writes).everywhere().everyday();
    type Output = Written;

    fn run(self, call: &Call) -> Result<Written> {
        if self.title.trim().is_empty() {
            return Err(Error::bad_input("the title is empty", "give one with `--title`"));
        }
        check_text(&self.text)?;
        let (hub, mut parcel) = (call.hub()?, Parcel::from(&call.user()?));
        let (record, entry) = if self.thread {
            call.require("4i", "post to the forum unmoderated")?;
            let first = parcel.thread(
                &self.title,
                if self.text.trim().is_empty() { &self.title } else { &self.text },
            )?;
            (first.clone(), Some(first))
        } else {
            call.require("ni", "open tickets")?;
            let ticket = new_ticket();
            let first = parcel.ticket(&ticket, &self.title, &self.text)?;
            (ticket, Some(first).filter(|_| !self.text.trim().is_empty()))
        };
        hub.send(&parcel)?;
        dispatch::nudge(hub, &record)?;
        Ok(Written { url: hub.url_of(&hub.record(&record)?), record, entry })
    }
}
