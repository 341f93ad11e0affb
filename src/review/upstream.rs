//! Pushes a reviewed branch to an upstream that takes changes only by request.

use std::process::{Command, Stdio};

use ocx2_protocol::text::quoted;
use ocx2_protocol::upstream::Offered;
use ocx2_protocol::{escape, short};

use super::candidate::{Candidate, only_tip};
use super::landing::check::{How, run_for, under};
use crate::base::error::{Error, Result};
use crate::base::{fault, files};
use crate::git::commit::{inert, subject};
use crate::git::forge::{Forge, PullRequest};
use crate::git::inward::source::Source;
use crate::git::outward::disk;
use crate::git::outward::mirror::{Mirror, Pairs};
use crate::git::outward::refs::{HEADS, ref_name};
use crate::git::people::identity_of;
use crate::git::program;
use crate::git::remote::Remote;
use crate::git::seen::{Rewind, Seen, reflog};
use crate::git::squash::{Squash, summaries};
use crate::git::upstream::{labelled, offers};
use crate::hub::Hub;
use crate::hub::origin::Origin;
use crate::hub::records::Record;
use crate::template;
use crate::workspace::snapshot::Snapshot;

/// Runs the hub's check, if it names one, on a merge that `import` has made. Says why it is not green.
/// The caller holds the lock `landing.lock`.
pub(crate) fn check_merge(hub: &Hub, user: &str, merged: &Snapshot) -> Result<Option<String>> {
    let Some(command) = hub.settings()?.check else { return Ok(None) };
    let run = run_for(hub, None, template::for_check(hub, &command)?, &[])?;
    let checked = under(hub, merged, &run, ("", user), "landing.log", How::Confirmed)?;
    let output = checked.draft.report.check.map(|check| check.tail).unwrap_or_default();
    let said = |sentence| escape::printable(format!("{sentence}.\n{output}").trim_end());
    Ok(checked.fault.map(|fault| said(fault.sentence)))
}

pub(crate) struct Offer<'a> {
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
    pub(crate) fn make(self) -> Result<Offered> {
        let (hub, origin) = (self.hub, Origin::of(&self.hub.repo)?);
        let checkin = self.reviewed_tip(&origin)?;
        let owner = hub.record_of_branch(self.branch)?;
        let record = self.record.clone().map(Ok).or(owner.map(|it| hub.record(&it))).transpose()?;
        let _one_offer = files::lock(&hub.folder.join("offer.lock"))?;
        hub.refresh()?;
        let mirror = Mirror::of(hub)?;
        let (remote, branch) = (self.remote.shown(), ref_name(origin.across(self.branch)));
        let earlier = record.as_ref().map_or(Ok(Vec::new()), |it| offers(hub, &it.hash))?;
        let earlier = earlier.into_iter().find(|it| it.remote == remote && it.branch == branch);
        let commit =
            self.push(&mirror, &origin, (&checkin, &branch), record.as_ref(), earlier.as_ref())?;
        let open = earlier.as_ref().filter(|it| it.is_open());
        let (request, number) = open.map(|it| (it.request.clone(), it.number)).unwrap_or_default();
        let mut offered =
            Offered { checkin, commit, remote, branch, request, number, ..Offered::default() };
        let opened = match (self.open, &record) {
            (Some(line), _) if offered.request.is_none() => {
                let said = open_request(line, &offered, &origin, record.as_ref());
                said.map(|said| offered.request = Some(said))
            }
            (None, Some(it)) if number.is_none() => self.open_on_forge(&mut offered, &origin, it),
            _ => Ok(()),
        };
        // The push is noted even if the request was not opened, since a person may open it.
        if let Some(record) = record.filter(|_| earlier.as_ref() != Some(&offered)) {
            let request = offered.request.as_deref().map(escape::literal).unwrap_or_default();
            let [remote, branch] = [&offered.remote, &offered.branch].map(|it| escape::code(it));
            let checkin = escape::link(&offered.checkin);
            let text = format!("Pushed {checkin} to {remote} as {branch}. {request}");
            hub.say(self.user, &record, text.trim_end(), &offered)?;
        }
        opened.map(|()| offered)
    }

    /// Pushes a record's work as one commit, or any other branch as it is. Gives the commit.
    fn push(
        &self,
        mirror: &Mirror,
        origin: &Origin,
        (checkin, branch): (&str, &str),
        record: Option<&Record>,
        earlier: Option<&Offered>,
    ) -> Result<String> {
        let (hub, pairs) = (self.hub, mirror.pairs());
        let whole = pairs.commit(checkin).ok_or_else(|| {
            let message = format!("the hub lacks some artifacts of {}", short(checkin));
            Error::unavailable(message, "have its author sync again")
        })?;
        let (main, name) = (format!("{HEADS}{}", origin.branch), format!("{HEADS}{branch}"));
        let (mut commit, mut lease) = (whole.to_owned(), None);
        if self.remote.refs(&mirror.git)?.contains_key(&main) {
            let source = Source::fetch(mirror, self.remote, Source::lock(mirror)?)?;
            let (git, head) = (&source.git, source.branches.get(branch).map(String::as_str));
            let tip = source.branches.get(&origin.branch).map_or("", String::as_str);
            if let Some(record) = record {
                let base = self.fork(&pairs, origin, checkin)?;
                let author = identity_of(hub, self.user)?;
                let squash =
                    Squash { hub, source: &source, pairs: &pairs, record, checkin, author };
                commit = squash.commit((&base, whole), tip, head, earlier)?;
                mirror.adopt(git, &[&commit], &Pairs::default())?;
                lease = Some(format!("--force-with-lease={name}:{}", head.unwrap_or_default()));
            } else {
                let seen = Seen::of(hub, self.remote)?;
                let earlier = seen.earlier_tips(&main, &reflog(self.remote, &main), &pairs);
                if let Some(lost) =
                    seen.lost(git, whole, &earlier, |it| git.is_ancestor(it, tip))?
                {
                    return Err(Rewind::of(git, &origin.branch, &lost, Some(tip))?.error());
                }
            }
        }
        let (options, refspec) = (Vec::from_iter(lease.as_deref()), format!("{commit}:{name}"));
        if let Some(rejected) =
            disk::push(mirror, self.remote, &options, &[&refspec])?.rejected.pop()
        {
            let message =
                format!("{} refused the branch {branch}: {}", self.remote.shown(), rejected.why);
            return Err(Error::refused(message, "put that right, then run the same command again"));
        }
        fault::point("pushed", "offer");
        Ok(commit)
    }

    /// The commit at which a branch left the main one, by Fossil's history. Git's would count the
    /// commits that a rewind has dropped as the branch's own.
    fn fork(&self, pairs: &Pairs, origin: &Origin, checkin: &str) -> Result<String> {
        let fork = self.hub.repo.common_ancestor(&only_tip(self.hub, &origin.trunk)?, checkin)?;
        fork.and_then(|it| pairs.commit(&it)).map(String::from).ok_or_else(|| {
            let message = format!("{} shares no commit with `{}`", short(checkin), origin.trunk);
            Error::refused(message, "merge the main branch into it first")
        })
    }

    /// Opens the pull request, unless the forge has one for the branch, as after a kill.
    fn open_on_forge(&self, offered: &mut Offered, origin: &Origin, record: &Record) -> Result<()> {
        let Some(forge) = Forge::of(self.hub, self.user, self.remote)? else { return Ok(()) };
        let request = match forge.ask::<PullRequest>(&["find", &offered.branch])?.pop() {
            Some(request) => request,
            // Someone has closed the one that `--open` made.
            None if offered.request.is_some() => {
                offered.declined = true;
                return Ok(());
            }
            None => {
                // In a fence, an agent's words mention nobody and close no issue.
                let said = summaries(self.hub, &record.hash, &offered.checkin)?[0].join("\n");
                let closes = labelled(self.hub, &record.hash)?.map(|it| format!("Closes #{it}."));
                let body = quoted(&said) + &closes.unwrap_or_default();
                let title = subject(&record.title);
                forge.pull_request(&["open", &offered.branch, &origin.branch, &title, &body])?
            }
        };
        fault::point("opened", "offer");
        (offered.request, offered.number) = (Some(request.url), Some(request.number));
        Ok(())
    }

    /// The branch's tip, if it meets the hub's rules for landing. Those apply to pushing upstream
    /// too.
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
        ("OCX2_TITLE", &record.map_or(offered.branch.clone(), |it| inert(&it.title))),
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
