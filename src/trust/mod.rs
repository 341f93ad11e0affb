//! Keys, receipts, secrets and the proxy.

pub mod keys;
pub mod redact;
pub mod vault;
