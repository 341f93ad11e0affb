//! Releases, the doctor and installing.
