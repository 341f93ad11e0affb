//! The repository is the truth: who counts, in which order, and what a cache may never change.

mod settings;
