//! What the tags `new-tests` and `old-tests` say of a check-in. Neither is a verdict.

use schemars::JsonSchema;
use serde::Serialize;

use super::result_tag::ResultTag;

/// The tag that says how a check-in's new tests do on the main branch's code.
pub const NEW_TESTS_TAG: &str = "new-tests";

/// What a check-in's new tests prove, from the most to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Proof {
    /// They fail without the change.
    Red,
    /// They could not be run without the change.
    Untold,
    /// They pass without the change.
    Green,
    /// It has no new test.
    None,
}

impl Proof {
    pub fn word(self) -> &'static str {
        match self {
            Self::Red => "red",
            Self::Untold => "untold",
            Self::Green => "green",
            Self::None => "none",
        }
    }

    /// The value of the tag.
    pub fn with(self, sentence: &str) -> String {
        format!("{}: {sentence}", self.word())
    }

    /// Reads what `with` wrote. A run that failed before it came to the tests leaves a bare word.
    pub fn read(value: &str) -> (Self, &str) {
        let (word, sentence) = value.split_once(": ").unwrap_or_default();
        let all = [Self::Red, Self::Untold, Self::Green, Self::None];
        match all.into_iter().find(|proof| proof.word() == word) {
            Some(proof) => (proof, sentence),
            None => (Self::Untold, "What its new tests prove could not be told: they did not run."),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Evidence {
    /// Null until the new tests have been looked for.
    pub new_tests: Option<Proof>,
    /// Whether it passes the tests as they were. Null if they were not run.
    pub old_tests: Option<bool>,
    /// One for each of the two that is known.
    pub sentences: Vec<String>,
}

impl Evidence {
    /// From the tags that stand on a check-in.
    pub fn of(tags: &[ResultTag]) -> Self {
        let new = tags.iter().find(|tag| tag.is_new_tests()).map(|tag| Proof::read(&tag.note));
        let old_tests = tags.iter().find(|tag| tag.is_old_tests()).map(|tag| tag.passed);
        let old = old_tests.map(|passed| match passed {
            true => "It passes the tests as they were before it.",
            false => "It fails the tests as they were before it.",
        });
        let sentences = new.map(|it| it.1).into_iter().chain(old).map(String::from).collect();
        Self { new_tests: new.map(|it| it.0), old_tests, sentences }
    }
}
