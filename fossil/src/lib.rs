//! Everything in Fossil's formats: artifacts, read-only SQL, sync and the `fossil` program.

mod artifact;
mod capabilities;
mod encoding;
mod error;
mod glob;
mod hashes;
mod names;
pub mod program;
mod repository;
mod sync;
mod writers;

pub use artifact::{
    Artifact, Attachment, Checkin, Control, File, Files, ForumPost, Mode, Tag, TagKind, TechNote,
    TicketChange, WikiPage, looks_like_artifact,
};
pub use capabilities::Capabilities;
pub use encoding::apply_delta;
pub use error::{Error, ErrorKind, Result};
pub use glob::Glob;
pub use hashes::{hash, hash_matches, is_hash, is_same_secret, sync_secret};
pub use names::check_file_name;
pub use repository::{Arrival, Cursor, Login, Repository, open_checkout_repository};
pub use sync::{
    CARD_COOKIE, Endpoint, HubUrl, SYNC_TYPES, Sender, SyncRequest, clone, http_agent, post_json,
    pull, push, push_unchecked, read_sync_reply, web_login,
};
pub use writers::{between_writers, empty_log, form_met_a_writer};
