//! Keys, receipts, secrets and the proxy.

pub mod keys;
pub mod privacy;
pub mod proxy;
pub mod redact;
pub mod signing;
pub mod vault;
