//! Keys, receipts, secrets and the proxy.
