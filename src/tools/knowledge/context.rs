use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::context::prompt;
use crate::error::Result;
use crate::tools::{Call, Effect, Job, Need, Spec, Surface, Tool};

/// Says what the task is and where the work stands.
#[derive(Deserialize, JsonSchema)]
pub struct Context {}

#[derive(Serialize, JsonSchema)]
pub struct Packet {
    pub record: String,
    pub login: String,
    pub text: String,
}

impl Tool for Context {
    const SPEC: Spec = Spec::new("context", Job::Inside, Need::Nothing, Effect::Reads)
        .on(&[Surface::Gate])
        .everyday();
    type Output = Packet;

    fn run(self, call: &Call) -> Result<Packet> {
        let turn = call.turn()?;
        Ok(Packet {
            record: turn.record.hash.clone(),
            login: turn.unit.login.clone(),
            text: prompt::write(call.hub()?, turn, None)?,
        })
    }

    fn show(packet: &Packet) -> Option<String> {
        Some(packet.text.clone())
    }
}
