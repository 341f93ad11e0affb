//! Which of agents' check-ins need a person's pass, whatever agents have said of them.

use std::sync::LazyLock;
use std::time::SystemTime;

use ocx2_protocol::result_tag::ResultTag;

use super::candidate::Candidate;
use crate::base::error::Result;
use crate::base::files;
use crate::change::{Change, Concern};
use crate::hub::Hub;
use crate::hub::settings::Settings;

const NAMED_CONCERNS: usize = 3;

/// When the running program was written. Another release may find other concerns in one change.
static PROGRAM: LazyLock<SystemTime> = LazyLock::new(|| {
    let written = std::fs::metadata("/proc/self/exe").and_then(|it| it.modified());
    written.unwrap_or_else(|_| SystemTime::now())
});

impl Candidate {
    /// Whether a person has made it, or has passed it.
    pub(super) fn has_persons_word(&self, hub: &Hub, tags: &[ResultTag]) -> Result<bool> {
        for pass in tags.iter().filter(|tag| tag.is_verdict() && tag.passed) {
            if !hub.is_agent(&pass.sender)? {
                return Ok(true);
            }
        }
        let sender = hub.checkin_sender(&self.checkin)?;
        Ok(self.unit.is_none() && !sender.map_or(Ok(true), |login| hub.is_agent(&login))?)
    }

    /// What it does to the tests, the check and the guarded files of the branch that it advances.
    ///
    /// The dispatcher and the front page ask about each waiting check-in again and again, so the
    /// answer is cached by all that it depends on. Check-ins whose hashes begin alike share a file.
    pub(crate) fn concerns(&self, hub: &Hub, settings: &Settings) -> Result<Vec<Concern>> {
        let Some(tip) = hub.repo.branch_tip(&self.into)? else { return Ok(Vec::new()) };
        let check = self.check(settings).unwrap_or_default();
        let given = (&self.checkin, &tip, &check, settings, *PROGRAM);
        let key = ocx2_fossil::hash(&serde_json::to_vec(&given)?);
        let folder = hub.folder.join("concerns");
        let path = folder.join(&self.checkin[..3]);
        let cached = files::read_cached::<(String, Vec<Concern>)>(&path);
        if let Some((_, concerns)) = cached.filter(|(known, _)| *known == key) {
            return Ok(concerns);
        }
        let concerns = Change::of(hub, settings, &self.checkin, &tip)?.concerns(&check)?;
        let _ = files::make_folder(&folder)
            .and_then(|()| files::write_cached(&path, &(key, &concerns)));
        Ok(concerns)
    }

    /// What it does that needs a person's pass, unless it has one, in words that follow "because
    /// it".
    pub(super) fn reasons_for_a_person(
        &self,
        hub: &Hub,
        settings: &Settings,
        tags: &[ResultTag],
    ) -> Result<Option<String>> {
        if self.has_persons_word(hub, tags)? {
            return Ok(None);
        }
        let concerns = self.concerns(hub, settings)?;
        let mut reasons: Vec<_> =
            concerns.iter().take(NAMED_CONCERNS).map(Concern::to_string).collect();
        if concerns.len() > NAMED_CONCERNS {
            reasons.push(format!("makes {} more such changes", concerns.len() - NAMED_CONCERNS));
        }
        if tags.iter().any(|tag| tag.is_old_tests() && !tag.passed) {
            let into = &self.into;
            reasons.push(format!(
                "edits tests and fails them as `{into}` has them (`old-tests` is red)"
            ));
        }
        Ok((!reasons.is_empty()).then(|| reasons.join(" and ")))
    }
}
