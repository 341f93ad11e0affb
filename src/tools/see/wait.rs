//! The tool `wait`, which waits until a record's agents have answered.

use crate::tools::common::prelude::*;
use crate::tools::common::waiting::{REMOTE_SECONDS, Waited, until_settled};

/// Waits until a record's agents have answered everything, and prints the last report.
///
/// Exit code 1 means that the work failed or is paused; 4, that the time ran out or nothing will take an input.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Wait {
    /// A hash prefix or a URL.
    pub record: String,
    /// Only this login's unit.
    pub login: Option<String>,
    /// Give up after this many seconds.
    pub timeout: Option<u64>,
}

impl Tool for Wait {
    const SPEC: Spec = Spec::new("wait", HelpGroup::See, Need::Read, Effect::Reads)
        .on(&[Surface::Terminal, Surface::Mcp])
        .everyday()
        .words(&["record"])
        .slow()
        .on_first_page();
    type Output = Waited;

    fn run(self, call: &Call) -> Result<Waited> {
        let most = (call.surface != Surface::Terminal).then_some(REMOTE_SECONDS);
        let seconds = self.timeout.into_iter().chain(most).min();
        until_settled(call, &call.record(&self.record)?, self.login.as_deref(), seconds)
    }

    fn show(waited: &Waited) -> Option<String> {
        Some(waited.show())
    }

    fn failure(waited: &Waited) -> Option<Kind> {
        waited.failure
    }
}
