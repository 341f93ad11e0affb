//! Keys, receipts, secrets and the proxy.

pub mod calls;
pub mod keyring;
pub mod keys;
pub mod privacy;
pub mod proxy;
pub mod redact;
pub mod root;
pub mod signing;
pub mod trial;
pub mod vault;
pub mod verify;
