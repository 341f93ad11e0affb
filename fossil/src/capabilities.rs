//! Fossil's capability letters.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Each letter that grants others. Not even setup implies `x` or `y`.
const IMPLIED: [(char, &str); 9] = [
    ('s', "a"),
    ('a', "bcefghiklnpqtwz67ACD"),
    ('i', "o"),
    ('k', "jm"),
    ('w', "rnc"),
    ('6', "5"),
    ('5', "4"),
    ('4', "3"),
    ('3', "2"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Capabilities(BTreeSet<char>);

impl Capabilities {
    /// The given letters and all that they imply.
    pub fn parse(letters: &str) -> Self {
        let mut set: BTreeSet<char> = letters.chars().filter(char::is_ascii_alphanumeric).collect();
        for (letter, implied) in IMPLIED {
            if set.contains(&letter) {
                set.extend(implied.chars());
            }
        }
        Self(set)
    }

    pub fn has(&self, letter: char) -> bool {
        self.0.contains(&letter)
    }

    pub fn includes(&self, other: &Self) -> bool {
        self.0.is_superset(&other.0)
    }

    /// True for admin and for setup.
    pub fn is_admin(&self) -> bool {
        self.has('a')
    }
}

impl fmt::Display for Capabilities {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.0.iter().collect::<String>())
    }
}

impl From<String> for Capabilities {
    fn from(letters: String) -> Self {
        Self::parse(&letters)
    }
}

impl From<Capabilities> for String {
    fn from(capabilities: Capabilities) -> Self {
        capabilities.to_string()
    }
}
