//! Git in, git out, and git inside a workspace.

pub mod view;
