//! Git in and out, git in a sandbox, and `init` on what is already there.

mod bad_input;
mod bench;
mod committed;
mod existing_hub;
mod folder;
mod following;
mod forge;
mod history;
mod host;
mod import;
mod issues;
mod names;
mod pull_requests;
mod rewinds;
mod round_trip;
mod serving;
mod submodules;
mod upstream;
mod view;
