//! What any program needs: errors, small files, SQLite, random bytes, threads and addresses.
//! Nothing here knows of ocx2.

pub mod backoff;
pub mod error;
pub mod fault;
pub mod files;
pub mod hosts;
pub mod random;
pub mod sql;
pub mod threads;
