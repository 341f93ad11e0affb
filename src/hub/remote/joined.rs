//! A joined node's link. It writes straight to the hub, and reads from its clone and its receive log.

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use ocx2_fossil::{Arrival, Endpoint, Repository, program};
use ocx2_protocol::text::clock_time;
use serde_json::json;

use super::client;
use super::receive_log::{LastAnswer, ReceiveLog};
use super::update::HubUpdate;
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::node::Node;
use crate::node::membership::{Membership, Secret};
use crate::node::process_folder::ProcessFolder;

/// How old the receive log may be, when no follower runs, before a reader asks the hub itself.
const FRESH: SignedDuration = SignedDuration::from_millis(500);
/// How long after a failure readers do not ask the hub again.
const RESPITE: Duration = Duration::from_secs(5);
/// One wait on the hub: less than the 30 s after which many proxies cut a silent request.
pub(crate) const POLL_SECONDS: u64 = 25;

pub struct Joined {
    pub membership: Membership,
    receive_log: ReceiveLog,
    cookie: RefCell<Option<String>>,
}

/// This node's own clone of the hub at `url`, as up to date as the network allows.
pub(crate) fn clone_of(node: &Node, url: &str) -> Result<PathBuf> {
    let joined = Joined::open(Membership::of_url(node, url)?)?;
    if !joined.membership.clone_path().exists() {
        let hint = format!("run `ocx2 node join {}` again", joined.membership.url);
        return Err(Error::unavailable("this node has no clone of that hub", hint));
    }
    if let Err(error) = joined.catch_up() {
        let since = clock_time(joined.last_answer()?.at.as_second());
        tracing::warn!("{error}; this node last heard from it at {since}");
    }
    Ok(joined.membership.clone_path())
}

impl Joined {
    pub(crate) fn open(membership: Membership) -> Result<Self> {
        let receive_log = ReceiveLog::open(&membership.folder)?;
        Ok(Self { membership, receive_log, cookie: RefCell::default() })
    }

    pub(crate) fn last_answer(&self) -> Result<LastAnswer> {
        self.receive_log.last_answer()
    }

    /// This file exists from a failure to reach the hub until the follower has woken the sessions
    /// again.
    pub(crate) fn missed(&self) -> PathBuf {
        self.membership.folder.join("missed.json")
    }

    /// This file exists after the hub was restored or shunned an artifact. The clone may then hold
    /// artifacts that the hub lacks.
    pub(crate) fn diverged(&self) -> PathBuf {
        self.membership.folder.join("diverged.json")
    }

    fn noting_failure<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| drop(files::write_cached(&self.missed(), error)))
    }

    /// Learns all that the hub had received when this was called.
    pub(crate) fn catch_up(&self) -> Result<()> {
        let _one_puller = self.lock()?;
        loop {
            let before = self.last_answer()?;
            let update = self.ask(&before, None)?;
            self.take_in(&before, update)?;
            if !self.last_answer()?.is_partial {
                return Ok(());
            }
        }
    }

    /// Waits at most `seconds` for the hub to receive something, and stores the update.
    pub(crate) fn poll(&self, seconds: u64) -> Result<()> {
        let before = self.last_answer()?;
        let update = self.ask(&before, Some(if before.is_partial { 0 } else { seconds }))?;
        let came = Timestamp::now();
        let _one_puller = self.lock()?;
        // Another process has asked since, or this one slept; either way the answer is old.
        let now = self.last_answer()?;
        let is_old = now.cursor != before.cursor || Timestamp::now().duration_since(came) > FRESH;
        if is_old { Ok(()) } else { self.take_in(&now, update) }
    }

    fn lock(&self) -> Result<std::fs::File> {
        files::lock(&self.membership.folder.join("pull.lock"))
    }

    fn ask(&self, last: &LastAnswer, waits: Option<u64>) -> Result<HubUpdate> {
        let Membership { url, node, project_code, .. } = &self.membership;
        let question = json!({
            "cursor": serde_json::to_string(&last.cursor)?,
            "facts": last.facts.digest(),
            "wait": waits,
            "node": waits.map(|_| node.name()),
        });
        let ask = |cookie: String| client::ask(url, &cookie, "feed", &question, waits.unwrap_or(0));
        let update: HubUpdate = self.noting_failure(match self.saved_cookie()?.map(ask) {
            Some(Err(Error { kind: Kind::Refused, .. })) | None => self.sign_in().and_then(ask),
            Some(answer) => answer,
        })?;
        if update.facts.project_code != *project_code {
            let hint = "check what is served there; `ocx2 node join URL` follows a hub that moved";
            return Err(Error::refused(format!("{url} now serves another project"), hint));
        }
        Ok(update)
    }

    fn saved_cookie(&self) -> Result<Option<String>> {
        if self.cookie.borrow().is_none() {
            self.cookie.replace(self.membership.secret(Secret::Cookie)?.map(|it| it.to_string()));
        }
        Ok(self.cookie.borrow().clone())
    }

    fn sign_in(&self) -> Result<String> {
        let Membership { url, login, .. } = &self.membership;
        let rejoin = format!("join it again with `ocx2 node join {url}`");
        let password = self.membership.secret(Secret::Password)?;
        let password = password
            .ok_or_else(|| Error::refused("the vault has no password for the hub", &rejoin))?;
        let cookie = ocx2_fossil::web_login(url, login, &password).map_err(Error::from);
        let cookie = cookie.map_err(|error| match error.kind {
            Kind::Refused => Error { hint: rejoin, ..error },
            _ => error,
        })?;
        self.membership.keep(Secret::Cookie, &cookie)?;
        self.cookie.replace(Some(cookie.clone()));
        Ok(cookie)
    }

    /// Stores an update. The receive log names an artifact only once the clone has it.
    fn take_in(&self, before: &LastAnswer, update: HubUpdate) -> Result<()> {
        let (came, clone) = (Timestamp::now(), self.membership.clone_path());
        match &update.arrived {
            None => files::write_cached(&self.diverged(), &came)?,
            Some((_, after)) if *after == before.cursor => {}
            Some((arrivals, _)) => self.noting_failure(self.pull(arrivals))?,
        }
        if update.facts.settings != before.facts.settings {
            for (name, value) in &update.facts.settings {
                program::set_setting(&clone, name, value.as_deref())?;
            }
        }
        self.receive_log.add(&before.cursor, &update, came)
    }

    fn pull(&self, arrivals: &[Arrival]) -> Result<()> {
        let Membership { url, login, .. } = &self.membership;
        let clone = self.membership.clone_path();
        ocx2_fossil::pull(&clone, url, &self.membership.sender(login)?)?;
        let clone = Repository::open(&clone)?;
        for arrival in arrivals {
            if !clone.has(&arrival.hash)? {
                let message = format!("a pull from {url} did not bring {}", arrival.hash);
                return Err(Error::unavailable(message, "try again"));
            }
        }
        Ok(())
    }

    /// Reads the receive log, brought up to date. With the hub out of reach, the node works on from
    /// what it knows.
    pub(crate) fn read_receive_log<T>(&self, read: impl Fn(&ReceiveLog) -> Result<T>) -> Result<T> {
        let ask_and_read = || {
            if self.should_ask()?
                && let Err(error) = self.catch_up()
            {
                tracing::info!("{error}");
            }
            read(&self.receive_log)
        };
        let found = ask_and_read()?;
        // Reading may have met damage, which empties the receive log.
        if self.last_answer()?.is_partial { ask_and_read() } else { Ok(found) }
    }

    fn should_ask(&self) -> Result<bool> {
        let failed = self.missed().metadata().and_then(|found| found.modified());
        let has_just_failed = failed.is_ok_and(|at| at.elapsed().is_ok_and(|it| it < RESPITE));
        let last = self.last_answer()?;
        let is_fresh = Timestamp::now().duration_since(last.at).abs() < FRESH;
        let is_followed = follower(&self.membership).is_there();
        Ok(!has_just_failed && (last.is_partial || !(is_fresh || is_followed)))
    }

    pub(crate) fn push(&self, login: &str, artifacts: &[Vec<u8>]) -> Result<()> {
        let hub = Endpoint::Url(self.membership.url.clone());
        let sender = self.membership.sender(login)?;
        self.noting_failure(ocx2_fossil::push(&hub, &sender, artifacts).map_err(Error::from))?;
        self.catch_up().map_err(|error| Error {
            message: format!("it was sent, but could not be read back: {error}"),
            hint: "look at the record before you send it again".into(),
            ..error
        })
    }

    pub(crate) fn arrival(&self, hash: &str) -> Result<Option<Arrival>> {
        match self.receive_log.arrival(hash)? {
            None if self.last_answer()?.is_partial => {
                self.read_receive_log(|receive_log| receive_log.arrival(hash))
            }
            arrival => Ok(arrival),
        }
    }
}

pub(crate) fn follower(membership: &Membership) -> ProcessFolder {
    ProcessFolder(membership.folder.join("follower"))
}
