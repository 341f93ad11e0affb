//! Pushes a reviewed branch to an upstream that takes changes only by request.

use std::process::{Command, Stdio};

use ocx2_protocol::{escape, short};

use super::candidate::{Candidate, only_tip};
use crate::base::error::{Error, Result};
use crate::git::outward::disk;
use crate::git::outward::mirror::Mirror;
use crate::git::outward::refs::{HEADS, ref_name};
use crate::git::program;
use crate::git::remote::Remote;
use crate::git::upstream::{Offered, offers};
use crate::hub::Hub;
use crate::hub::origin::Origin;
use crate::hub::records::Record;

pub struct Offer<'a> {
    pub hub: &'a Hub,
    pub user: &'a str,
    pub remote: &'a Remote,
    /// The hub's branch.
    pub branch: &'a str,
    pub record: Option<Record>,
    /// A shell line that opens the request.
    pub open: Option<&'a str>,
}

impl Offer<'_> {
    pub fn make(self) -> Result<Offered> {
        let (hub, origin) = (self.hub, Origin::of(&self.hub.repo)?);
        let checkin = self.reviewed_tip(&origin)?;
        let owner = hub.record_of_branch(self.branch)?;
        let record = self.record.clone().map(Ok).or(owner.map(|it| hub.record(&it))).transpose()?;
        let mirror = Mirror::of(hub)?;
        let commit = mirror.commit(&checkin).ok_or_else(|| {
            let message = format!("the hub lacks some artifacts of {}", short(&checkin));
            Error::unavailable(message, "have its author sync again")
        })?;
        let (remote, branch) = (self.remote.shown(), ref_name(origin.across(self.branch)));
        let refspec = format!("{commit}:{HEADS}{branch}");
        if let Some(rejected) = disk::push(&mirror, self.remote, &[], &[&refspec])?.rejected.pop() {
            let message = format!("{remote} refused the branch {branch}: {}", rejected.why);
            return Err(Error::refused(message, "put that right, then run the same command again"));
        }
        let earlier = record.as_ref().map(|it| offers(hub, &it.hash)).transpose()?;
        let earlier = earlier.into_iter().flatten();
        let earlier = earlier.into_iter().find(|it| it.remote == remote && it.branch == branch);
        let request = earlier.as_ref().filter(|it| it.merged.is_none());
        let request = request.and_then(|it| it.request.clone());
        let mut offered = Offered { checkin, commit, remote, branch, request, merged: None };
        let mut opened = Ok(());
        if let Some(line) = self.open.filter(|_| offered.request.is_none()) {
            let said = open_request(line, &offered, &origin, record.as_ref());
            opened = said.map(|said| offered.request = Some(said));
        }
        // The push is noted even if the request was not opened, since a person may open it.
        if let Some(record) = record.filter(|_| earlier.as_ref() != Some(&offered)) {
            let request = offered.request.as_deref().map(escape::literal).unwrap_or_default();
            let text = format!(
                "Pushed [{0}]({0}) to {1} as {2}. {request}",
                short(&offered.checkin),
                escape::code(&offered.remote),
                escape::code(&offered.branch)
            );
            hub.say(self.user, &record, text.trim_end(), &offered)?;
        }
        opened.map(|()| offered)
    }

    /// The hub's rules for landing hold for leaving too.
    fn reviewed_tip(&self, origin: &Origin) -> Result<String> {
        let (hub, branch) = (self.hub, self.branch);
        if branch == origin.trunk {
            let hint = "name the branch that holds the change, or export all to a folder";
            return Err(Error::bad_input(format!("`{branch}` is the hub's main branch"), hint));
        }
        let candidate = Candidate::new(hub, only_tip(hub, branch)?, None)?;
        hub.require_autonomy(self.user, "push a branch upstream")?;
        candidate.unmet(hub, &hub.settings()?)?.map_or(Ok(candidate.checkin), Err)
    }
}

/// Runs the user's own command. What others wrote reaches it only as variables.
fn open_request(
    line: &str,
    offered: &Offered,
    origin: &Origin,
    record: Option<&Record>,
) -> Result<String> {
    let mut command = Command::new("sh");
    command.args(["-c", line]).stdin(Stdio::null()).envs([
        ("OCX2_BRANCH", &offered.branch),
        ("OCX2_BASE", &origin.branch),
        ("OCX2_COMMIT", &offered.commit),
        ("OCX2_REMOTE", &offered.remote),
        ("OCX2_TITLE", record.map_or(&offered.branch, |it| &it.title)),
        ("OCX2_RECORD", &record.map(|it| it.hash.clone()).unwrap_or_default()),
    ]);
    let output = command.output()?;
    if !output.status.success() {
        let said = program::complaint(&output);
        return Err(Error::failed(
            format!("the branch was pushed, but `--open` failed ({}): {said}", output.status),
            "correct it, then run the same command again",
        ));
    }
    let said = program::text(&output.stdout);
    Ok(format!("{:.500}", said.trim().lines().next_back().unwrap_or_default()))
}
