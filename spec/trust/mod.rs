//! Network, limits, secrets, receipts and the guards.
