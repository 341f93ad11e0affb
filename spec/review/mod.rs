//! Review, CI and landing.
