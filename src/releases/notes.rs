//! Tech notes: what a hub's timeline shows of a node's releases.

use ocx2_fossil::{Artifact, TechNote};
use serde_json::json;

use super::shelf::Release;
use crate::error::Result;
use crate::hub::Hub;
use crate::hub::parcel::Parcel;
use crate::protocol::{VERSION, inert, message};
use crate::trust::keys::random_hex;

impl Hub {
    /// Says what was done with a release, with its precepts' results. Gives the note's id.
    pub fn note_release(&self, release: &Release, deed: &str) -> Result<String> {
        self.care_for(self.own_login())?;
        let (mut parcel, id) = (Parcel::from(self.own_login()), random_hex(20));
        let built_from = release.checkin.iter().map(|hash| format!(" from [{hash:.10}]"));
        let comment = format!(
            "Release {}{} on {}: {deed}",
            release.id,
            built_from.collect::<String>(),
            self.node.name()
        );
        let lines = release.precepts.iter().map(|verdict| format!("- {verdict}\n"));
        let said =
            json!({"ocx": "release", "v": VERSION, "node": self.node.name(), "release": release});
        let date = parcel.date();
        parcel.add(&Artifact::TechNote(TechNote {
            id: id.clone(),
            comment,
            at: date,
            date,
            user: self.own_login().into(),
            mimetype: Some("text/x-markdown".into()),
            text: message::entry(&inert::markdown(&lines.collect::<String>()), &said),
        }))?;
        self.send(&parcel).map(|()| id)
    }
}
