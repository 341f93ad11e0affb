//! The fold of verdicts and CI tags: which count, and what those on one check-in add up to.

use ocx2_fossil::{Control, Tag, TagKind};
use schemars::JsonSchema;
use serde::Serialize;

use super::evidence::NEW_TESTS_TAG;
use super::fold::{Event, Rank};
use super::signal::{CI_TAG, CUT_OFF, OLD_TESTS_TAG};
use super::{VERDICT_TAG, short};

/// How far a sender's clock may run ahead of the hub's.
const SKEW_SECONDS: i64 = 600;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ResultTag {
    /// The artifact that holds the tag.
    pub hash: String,
    /// `audited`, or a CI's tag.
    pub name: String,
    pub passed: bool,
    pub note: String,
    pub sender: String,
    #[serde(skip)]
    pub rank: Rank,
}

/// What the hub knows of a tag's sender when the tag arrives.
pub struct Sender {
    pub rank_now: Rank,
    /// The sender delivered the check-in, or is named in it.
    pub is_author: bool,
    /// The sender has a unit whose run closes with this tag.
    pub runs_ci: bool,
}

impl ResultTag {
    /// Whether a tag takes back its sender's earlier tags of that name on the check-in.
    pub fn is_withdrawal(event: &Event, tag: &Tag) -> bool {
        tag.kind == TagKind::Cancel && event.rank >= Rank::Developer
    }

    /// The result that a tag states, if it states one.
    pub fn read(event: &Event, tag: &Tag) -> Option<Self> {
        let (word, note) = word_and_note(tag);
        let (passed, note) = match (tag.name == VERDICT_TAG, &*word) {
            // It holds nothing back, whatever it says.
            _ if tag.name == NEW_TESTS_TAG => (true, tag.value.as_deref().unwrap_or_default()),
            (true, "pass") | (false, "green") => (true, note),
            (true, "fail") | (false, "red") => (false, note),
            (false, CUT_OFF) => (false, CUT_OFF),
            _ => return None,
        };
        let Event { hash, sender, rank, .. } = event.clone();
        Some(Self { hash, name: tag.name.clone(), passed, note: note.trim().into(), sender, rank })
    }

    /// Why the tag does not count, or `None` if it counts.
    pub fn objection(
        &self,
        event: &Event,
        control: &Control,
        tag: &Tag,
        known: &Sender,
    ) -> Option<String> {
        let sender = &self.sender;
        let rank = if self.passed { event.rank } else { event.rank_at_receipt };
        let why = match rank {
            Rank::Forged => format!("names `{}`, but the hub got it from `{sender}`", control.user),
            _ if rank < Rank::Developer && known.rank_now >= Rank::Developer => {
                format!("came before `{sender}` had the right to check in")
            }
            _ if rank < Rank::Developer => format!("is from `{sender}`, who may not check in"),
            _ if tag.kind != TagKind::Add => "is a propagating tag, not one check-in's".into(),
            _ if self.passed && control.date.as_second() > event.received + SKEW_SECONDS => {
                "is dated in the future".into()
            }
            _ if self.is_verdict() && known.is_author => format!("is from the author, `{sender}`"),
            // Anyone who lands may set `old-tests`. A false green gains nothing, since landing runs
            // those tests again.
            _ if self.is_verdict() || self.is_old_tests() || known.runs_ci => return None,
            _ => format!("is from `{sender}`, which runs no CI"),
        };
        Some(format!("the `{}` in {} {why}", word_and_note(tag).0, short(&self.hash)))
    }

    /// Whether landing asks for tags of this name, so that a refusal names one that does not count.
    pub fn is_asked_for(&self) -> bool {
        self.is_verdict() || self.name == CI_TAG
    }

    /// Whether the unit that made the check-in gets this tag as an input. It does not get
    /// `old-tests`, since only a person can say whether a test was meant to change. A `fail` still
    /// counts after its sender has lost their rights, but it then starts no turn.
    pub fn is_told_to_maker(&self) -> bool {
        !self.is_old_tests() && self.rank >= Rank::Developer
    }

    pub fn is_verdict(&self) -> bool {
        self.name == VERDICT_TAG
    }

    /// Whether this is the `old-tests` tag. Unlike a CI's red, its red only asks for a person's
    /// pass, since a test may rightly change.
    pub fn is_old_tests(&self) -> bool {
        self.name == OLD_TESTS_TAG
    }

    /// Its note is the tag's whole value, which `Evidence` reads.
    pub fn is_new_tests(&self) -> bool {
        self.name == NEW_TESTS_TAG
    }

    /// Whether it only says what the tests are worth, and is nobody's word on the check-in.
    pub fn is_evidence(&self) -> bool {
        self.is_old_tests() || self.is_new_tests()
    }

    /// Of the tags that count on one check-in, in the hub's order, those that still stand.
    pub fn standing(counted: Vec<Self>) -> Vec<Self> {
        let mut standing: Vec<Self> = Vec::new();
        for tag in counted {
            standing.retain(|earlier| !tag.replaces(earlier));
            standing.push(tag);
        }
        standing
    }

    /// Whether this tag replaces an earlier one. A CI's newest result always does. A verdict stands
    /// until that reviewer gives another, or a login that the node works for overrules a `fail`.
    fn replaces(&self, earlier: &Self) -> bool {
        let overrules = self.rank == Rank::Trusted && self.passed && !earlier.passed;
        self.name == earlier.name
            && (!self.is_verdict() || self.sender == earlier.sender || overrules)
    }
}

fn word_and_note(tag: &Tag) -> (String, &str) {
    let value = tag.value.as_deref().unwrap_or_default();
    let (word, note) = value.split_once(':').unwrap_or((value, ""));
    (word.trim().to_lowercase(), note)
}
