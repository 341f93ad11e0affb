//! The tools, in the groups that `ocx2 help` shows. A tool reads its arguments, checks the
//! caller's rights, makes one call into a lower layer, and gives the answer.

pub mod ask;
pub mod common;
pub mod end;
pub mod inside;
pub mod judge;
pub mod moving;
pub mod see;
pub mod setup;
pub mod work;
