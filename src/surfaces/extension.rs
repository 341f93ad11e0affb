//! The tool that Fossil starts for each request to ocx2's pages.

use schemars::JsonSchema;
use serde::Deserialize;

use super::web::{WebTools, call_of};
use crate::base::error::Result;
use crate::tools::common::call::Call;
use crate::tools::common::row::{Effect, HelpGroup, Need, Spec, Tool};
use crate::tools::common::views::Nothing;
use crate::tools::common::web;

/// Answers one request that Fossil passes to `/ext/ocx2`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Extension {}

impl Tool for Extension {
    const SPEC: Spec = Spec::new("ext-ocx2", HelpGroup::Plumbing, Need::Nothing, Effect::Writes);
    type Output = Nothing;

    fn run(self, call: &Call) -> Result<Nothing> {
        let request = web::request()?;
        let body = request.read_body(ocx2_cgi::BODY_BYTES)?;
        ocx2_cgi::answer(&request, body.as_deref(), &WebTools(call_of(call.table, &request)))
            .send()?;
        Ok(Nothing {})
    }
}
