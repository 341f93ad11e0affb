//! What any program needs: errors, small files, SQLite, random bytes, threads, addresses and
//! shell text. Nothing here knows of ocx2.

pub(crate) mod backoff;
pub(crate) mod error;
pub(crate) mod fault;
pub mod files;
pub(crate) mod hosts;
pub mod random;
pub(crate) mod shell;
pub mod sql;
pub mod threads;
