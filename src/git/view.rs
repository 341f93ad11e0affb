//! The private view of git that a sandbox gets.

use ocx2_sandbox::Mount;

use crate::error::Result;
use crate::hub::Hub;
use crate::turn::Turn;

pub fn mounts(_hub: &Hub, _turn: &Turn) -> Result<Vec<Mount>> {
    Ok(Vec::new())
}
