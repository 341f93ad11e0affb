//! The tool that runs the front server.

use std::net::TcpListener;

use schemars::JsonSchema;
use serde::Deserialize;

use super::front::FrontServer;
use crate::base::error::Result;
use crate::base::files;
use crate::tools::common::call::Call;
use crate::tools::common::row::{Effect, HelpGroup, Need, Spec, Tool};
use crate::tools::common::views::Nothing;

/// Runs the hub's web server.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct KeepServer {
    pub port: u16,
}

impl Tool for KeepServer {
    const SPEC: Spec = Spec::new("keep-server", HelpGroup::Plumbing, Need::Nothing, Effect::Writes);
    type Output = Nothing;

    fn run(self, call: &Call) -> Result<Nothing> {
        let hub = call.open_hub()?;
        let Some(_held) = hub.server().take()? else { return Ok(Nothing {}) };
        let listener = TcpListener::bind(("127.0.0.1", self.port))?;
        let front = FrontServer {
            table: call.table,
            repository: hub.repo.path().into(),
            extensions: hub.extension_folder(),
        };
        files::write_cached(&hub.server().0.join("port.json"), &self.port)?;
        drop(hub);
        front.serve(listener)?;
        Ok(Nothing {})
    }
}
