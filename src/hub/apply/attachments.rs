//! Notes people's attachments, and gives each to the units that subscribe to it.

use ocx2_fossil::Attachment;
use ocx2_protocol::fold::{Event, Rank, What};
use ocx2_protocol::short;
use rusqlite::params;

use super::Applier;
use crate::base::error::Result;

impl Applier<'_> {
    pub(crate) fn attachment(&mut self, event: Event, attached: &Attachment) -> Result<()> {
        let Attachment { name, target, file, .. } = attached;
        // An attachment from a unit on that record is not an input. Otherwise two units could wake
        // each other for ever.
        let by_unit = "SELECT 1 FROM topic WHERE (topic, record, login) = (?1, ?1, ?2)";
        if self.hub.exists(by_unit, [target, &event.sender])? {
            return Ok(());
        }
        // `Push::attach` begins the name of each of ocx2's own logs with the log's hash.
        let is_log = file.as_ref().is_some_and(|file| name.starts_with(short(file)));
        if !is_log && event.rank > Rank::Forged {
            self.sql(
                "INSERT INTO attachment VALUES(NULL, ?1, ?2, ?3, ?4, ?5, ?6)",
                params![event.hash, target, name, file, event.sender, event.rank.name()],
            )?;
        }
        if file.is_some() {
            let what = What::Attachment { record: target.clone(), name: name.clone() };
            self.tell(target, &Event { what, ..event })?;
        }
        Ok(())
    }
}
