//! The tools, in the groups that `ocx2 help` shows. A tool reads its arguments, checks the
//! caller's rights, makes one call into a lower layer, and gives the answer.

pub mod ask;
pub mod common;
pub(crate) mod end;
pub mod inside;
pub(crate) mod judge;
pub(crate) mod moving;
pub mod see;
pub mod setup;
pub(crate) mod work;
