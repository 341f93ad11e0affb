//! The tag `old-tests`: whether a change that edits tests passes them as they were before it.

use super::marks::Mark;

pub const OLD_TESTS_TAG: &str = "old-tests";

impl Mark {
    /// Unlike a CI's red, this one only asks for a person's pass, since a test may rightly change.
    pub fn is_old_tests(&self) -> bool {
        self.name == OLD_TESTS_TAG
    }
}
