//! Tech notes: what a hub's timeline shows of a node's releases.

use ocx2_fossil::{Artifact, TechNote};
use ocx2_protocol::node::{Release, ReleaseNote};
use ocx2_protocol::{escape, message};

use crate::base::error::Result;
use crate::base::random::random_hex;
use crate::hub::Hub;
use crate::hub::push::Push;

/// Says what was done with a release, with its precepts' results. Gives the note's id.
pub(crate) fn note_release(hub: &Hub, release: &Release, deed: &str) -> Result<String> {
    hub.care_for(hub.own_login())?;
    let (mut push, id) = (Push::from(hub.own_login()), random_hex(20));
    let built_from =
        String::from_iter(release.checkin.iter().map(|it| format!(" from [{it:.10}]")));
    let comment = format!("Release {}{built_from} on {}: {deed}", release.id, hub.node.name());
    let lines = release.precepts.iter().map(|verdict| format!("- {verdict}\n"));
    let said = ReleaseNote { node: hub.node.name().into(), release: release.clone() };
    let date = push.date();
    push.add(&Artifact::TechNote(TechNote {
        id: id.clone(),
        comment,
        at: date,
        date,
        user: hub.own_login().into(),
        mimetype: Some("text/x-markdown".into()),
        text: message::entry(&escape::markdown(&lines.collect::<String>()), &said),
    }))?;
    hub.send(&push).map(|()| id)
}
