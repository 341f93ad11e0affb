use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::Result;
use crate::surfaces::web::{self, Table};
use crate::tools::setup::up::Nothing;
use crate::tools::{Call, Effect, Job, Need, Spec, Tool};

/// Answers one request that Fossil passes to `/ext/ocx2`.
#[derive(Deserialize, JsonSchema)]
pub struct Extension {}

impl Tool for Extension {
    const SPEC: Spec = Spec::new("ext-ocx2", Job::Plumbing, Need::Nothing, Effect::Writes);
    type Output = Nothing;

    fn run(self, _: &Call) -> Result<Nothing> {
        let request = web::request()?;
        let body = request.read_body(ocx2_cgi::BODY_BYTES)?;
        ocx2_cgi::answer(&request, body.as_deref(), &Table(web::call_of(&request))).send()?;
        Ok(Nothing {})
    }
}
