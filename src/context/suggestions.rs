//! Suggestions: advice that follows from a record's reports and events. Nothing acts on one.

use ocx2_protocol::report::Report;

use super::events::{self, Posted};
use super::packet::PastTurn;

/// How often something must happen in a row before it is a pattern.
const REPEATS: usize = 3;
const EVIDENCE: usize = 3;

pub(crate) struct Suggestion {
    /// An id that stays the same for as long as the same thing goes on.
    pub id: String,
    pub advice: String,
    /// The newest entries that show it.
    pub evidence: Vec<String>,
}

/// Output without its numbers, since times, addresses and process ids differ from run to run.
fn shape(output: &str) -> String {
    output.chars().filter(|it| !it.is_ascii_digit() && !it.is_whitespace()).collect()
}

/// Suggests `advice` if the newest few of `seen`, each a hash and what it showed, are alike.
fn repeated<'a>(
    name: &str,
    seen: impl Iterator<Item = (&'a String, Option<String>)>,
    advice: impl Fn(usize) -> String,
) -> Option<Suggestion> {
    let mut seen = seen.peekable();
    let newest = seen.peek()?.1.clone()?;
    let alike = seen.take_while(|(_, shown)| shown.as_ref() == Some(&newest));
    let alike: Vec<String> = alike.map(|(hash, _)| hash.clone()).collect();
    (alike.len() >= REPEATS).then(|| Suggestion {
        id: format!("{name}-{:.6}", ocx2_fossil::hash(newest.as_bytes())),
        advice: advice(alike.len()),
        evidence: alike.into_iter().take(EVIDENCE).collect(),
    })
}

/// `turns` and `events` are newest first.
pub(crate) fn all(turns: &[PastTurn], events: &[Posted]) -> Vec<Suggestion> {
    let each_turn = |shows: fn(&Report) -> Option<String>| {
        turns.iter().map(move |turn| (&turn.entry, shows(&turn.report)))
    };
    let checks = turns.iter().filter_map(|turn| Some((&turn.entry, turn.report.check.as_ref()?)));
    let checks = checks.map(|(entry, check)| (entry, (!check.passed).then(|| shape(&check.tail))));
    let failures = events::standing(events, events::FAILURE);
    let failures = failures.iter().map(|it| (&it.hash, Some(shape(&it.event.text))));
    let hosts = |report: &Report| Some(report.refused_hosts.join(" ")).filter(|it| !it.is_empty());
    let found = [
        repeated("check", checks, |times| {
            format!("The check failed the same way {times} times; try another approach, or ask.")
        }),
        repeated("failure", failures, |times| {
            format!("The same failure was noted {times} times; try another approach, or ask.")
        }),
        repeated("limit", each_turn(|report| report.limit.clone()), |times| {
            format!("The same limit ended {times} turns in a row; split the work, or raise it.")
        }),
        repeated("hosts", each_turn(hosts), |times| {
            format!("The same hosts were refused in {times} turns; do without, or allow them.")
        }),
    ];
    found.into_iter().flatten().collect()
}

/// The suggestions to show, and how many others are dismissed for now.
pub(super) fn of(turns: &[PastTurn], events: &[Posted], now: i64) -> (Vec<Suggestion>, usize) {
    let dismissals = events::standing(events, events::DISMISS);
    let is_dismissed = |suggestion: &Suggestion| {
        let mut named = dismissals.iter().filter(|it| it.event.text == suggestion.id);
        named.any(|it| now < it.received + i64::from(it.event.seconds.unwrap_or(0)))
    };
    let (dismissed, shown): (Vec<_>, Vec<_>) =
        all(turns, events).into_iter().partition(is_dismissed);
    (shown, dismissed.len())
}
