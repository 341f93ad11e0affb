//! Whether a process failed because of its provider, and how long its unit then waits.

use ocx2_protocol::report::{Outcome, Pause};
use ocx2_protocol::text::clock_time;
use ocx2_protocol::unit::TRIES_IN_AN_OUTAGE;
use ocx2_runners::Trouble;
use ocx2_sandbox::Ending;

use super::Turn;
use super::gate::DraftReport;
use super::process::Finished;

const FIRST_WAIT: i64 = 30;
const LONGEST_STATED_WAIT: i64 = 7 * 86_400;

impl Finished {
    /// What kept the provider from answering, by the program's words or the proxy's last status.
    pub(crate) fn pause(&self) -> Option<Pause> {
        Some(match (&self.ending, &self.parsed.trouble, self.traffic.last_status) {
            (Ending::OverLimit("idle_seconds", _), ..) if self.traffic.was_waiting => Pause::Outage,
            (Ending::OverLimit(..), ..) | (Ending::Exited(0), None, _) => return None,
            (_, Some(Trouble::SignedOut(_)), _) | (.., Some(401)) => Pause::SignedOut,
            (_, Some(Trouble::NoCredit(_)), _) | (.., Some(402)) => Pause::NoCredit,
            (_, Some(Trouble::RateLimited { .. }), _) | (.., Some(429)) => Pause::RateLimit,
            (_, Some(Trouble::Outage(_)), _) | (.., Some(408 | 500..)) => Pause::Outage,
            _ => return None,
        })
    }

    /// How many seconds from `now` the provider says to wait.
    fn stated_wait(&self, now: i64) -> Option<i64> {
        let (until, seconds) = match self.parsed.trouble {
            Some(Trouble::RateLimited { retry_seconds, .. }) => {
                (self.parsed.retry_at, retry_seconds)
            }
            _ => (None, None),
        };
        let left = until.and_then(|until| until.checked_sub(now as u64)).filter(|left| *left > 0);
        let seconds = left.or(self.traffic.retry_seconds).or(seconds)?;
        Some(seconds.clamp(1, LONGEST_STATED_WAIT as u64) as i64)
    }

    /// The provider's words, or else what the proxy saw.
    fn providers_words(&self) -> String {
        let words = self.parsed.trouble.as_ref().and_then(Trouble::message);
        match (words, &self.ending, self.traffic.last_status) {
            (Some(words), ..) => format!("\"{}\"", words.trim()),
            (_, Ending::OverLimit(limit, most), _) => {
                format!("it sent nothing for `limits.{limit}` ({most})")
            }
            (.., Some(status @ 400..)) => format!("it answered {status}"),
            _ => "it gave no reason".into(),
        }
    }
}

impl Turn {
    pub(crate) fn pause(
        &self,
        now: i64,
        pause: Pause,
        finished: &Finished,
        draft: &mut DraftReport,
    ) {
        let words = finished.providers_words();
        if pause == Pause::Outage && self.unit.outages + 1 >= TRIES_IN_AN_OUTAGE {
            let sentence = format!(
                "The provider was down in {TRIES_IN_AN_OUTAGE} tries: {words}. Write here to try again."
            );
            return draft.end(Outcome::Failed, &sentence);
        }
        let cause = match pause {
            Pause::RateLimit => "The provider's rate limit was reached".into(),
            Pause::Outage => "The provider is down".into(),
            Pause::NoCredit => "The account at the provider has no credit; add some".into(),
            Pause::SignedOut => self.how_to_sign_in(),
        };
        let stated = finished.stated_wait(now);
        let backed_off = FIRST_WAIT << self.unit.pauses.min(7);
        let until = clock_time(now + stated.unwrap_or(backed_off));
        let next = if self.is_helper() { "Try again after" } else { "Paused until" };
        draft.report.until = Some(now + stated.unwrap_or(backed_off));
        draft.report.pause = Some(pause);
        draft.end(Outcome::Paused, &format!("{cause}: {words}. {next} {until}."));
    }

    fn how_to_sign_in(&self) -> String {
        let run = &self.sandbox.run;
        let services = &run.sandbox.services;
        // `signin` saves a login's token under a name that ends with that login.
        let is_from_signin = |name: &str| name.ends_with(&format!(".{}", run.login));
        match (services.values().find_map(|it| it.secret.as_ref()), services.keys().next_back()) {
            (Some(secret), _) if !is_from_signin(secret) => format!(
                "The provider refused the key; save a good one with `ocx2 secret set {secret}`"
            ),
            (None, Some(service)) if run.sandbox.homes.is_empty() => format!(
                "The server needs a key; save it with `ocx2 secret set NAME`, and launch with `--set {}sandbox.services.{service}.secret=NAME`",
                self.runner_prefix()
            ),
            _ => format!(
                "The agent is signed out; run `ocx2 signin {} {}`",
                run.login,
                run.process.runner.as_deref().unwrap_or("RUNNER")
            ),
        }
    }
}
