//! What the hub tells a joined node, and how it gathers that.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ocx2_fossil::{Arrival, Cursor, Login};
use ocx2_protocol::node::Profile;
use ocx2_protocol::validate;
use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::files;
use crate::hub::Hub;
use crate::hub::link::BATCH;
use crate::hub::origin::{self, Origin};
use crate::hub::rights::History;

/// The rows of Fossil's `config` table that a node's work depends on. A pull brings none of them.
const SHARED_SETTINGS: [&str; 4] = ["ocx2-settings", "main-branch", "ignore-glob", "manifest"];

/// The folder with a file for each joined node, which says when it last asked.
const SEEN: &str = "seen";

/// What is true of the hub now, and is not stored in any artifact.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Facts {
    pub project_code: String,
    pub logins: Vec<Login>,
    pub rights: History,
    pub settings: BTreeMap<String, Option<String>>,
    /// The hub's own node.
    pub node: Profile,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct HubUpdate {
    /// What came after the cursor that was asked with, and the cursor after that. `None` if that
    /// cursor does not fit this hub, which was restored or has shunned something.
    pub arrived: Option<(Vec<Arrival>, Cursor)>,
    pub facts: Facts,
    /// The hub's clock.
    pub now: Timestamp,
    /// When each joined node last asked.
    pub seen: BTreeMap<String, Timestamp>,
}

impl Facts {
    pub(crate) fn digest(&self) -> String {
        ocx2_fossil::hash(&serde_json::to_vec(self).unwrap_or_default())
    }
}

impl Hub {
    pub(crate) fn update_after(&self, cursor: &Cursor) -> Result<HubUpdate> {
        let arrived = self.repo.arrivals(cursor, BATCH)?;
        let setting = |name: &str| Ok((name.to_owned(), self.repo.setting(name)?));
        let origin = || Ok((origin::ROW.into(), Some(Origin::of(&self.repo)?.shared()?)));
        // The logins are read after the arrivals, so that they include every sender.
        let (logins, rights) = self.logins_and_history()?;
        let settings = SHARED_SETTINGS.into_iter().map(setting).chain([origin()]);
        let facts = Facts {
            project_code: self.repo.project_code()?,
            rights,
            logins,
            settings: settings.collect::<Result<_>>()?,
            node: self.profile(Vec::new())?,
        };
        Ok(HubUpdate { arrived, facts, now: Timestamp::now(), seen: self.seen() })
    }

    /// Notes in a cached file that a node is following the hub, so that `status` can show it.
    pub(crate) fn note_seen(&self, node: &str) -> Result<()> {
        if !validate::is_name(node) {
            return Ok(());
        }
        files::make_folder(&self.folder.join(SEEN))?;
        files::write_cached(&self.folder.join(SEEN).join(format!("{node}.json")), &Timestamp::now())
    }

    pub fn seen(&self) -> BTreeMap<String, Timestamp> {
        let read = |name: &String| {
            let node = name.strip_suffix(".json")?.to_owned();
            Some((node, files::read_cached(&self.folder.join(SEEN).join(name))?))
        };
        files::names_in(&self.folder.join(SEEN)).iter().filter_map(read).collect()
    }
}
