//! The names that Fossil can hold.

use crate::{Error, Result};

/// Accepts the paths that Fossil can store in a check-in and write out again.
pub fn check_file_name(name: &str) -> Result<()> {
    let fault = if name.contains('\\') {
        "it has a backslash"
    } else if name.contains('\0') {
        "it has a NUL"
    } else if name.split('/').any(|part| matches!(part, "" | "." | "..")) {
        "it is not a plain relative path"
    } else if name.len() > 4000 || name.split('/').any(|part| part.len() > 255) {
        "it is too long"
    } else if name.split('/').any(is_checkout_database) {
        "Fossil keeps that name for a checkout's own database"
    } else {
        return Ok(());
    };
    Err(Error::bad_input(
        format!("Fossil cannot hold the file name {name:?}: {fault}"),
        "rename the file, or ignore it",
    ))
}

pub(crate) const CHECKOUT_DATABASES: [&str; 2] = [".fslckout", "_FOSSIL_"];

fn is_checkout_database(part: &str) -> bool {
    let (stem, suffix) = part.split_at(part.find('-').unwrap_or(part.len()));
    CHECKOUT_DATABASES.iter().any(|name| name.eq_ignore_ascii_case(stem))
        && ["", "-journal", "-wal", "-shm"].iter().any(|end| end.eq_ignore_ascii_case(suffix))
}

pub(crate) fn is_wiki_name(name: &str) -> bool {
    name.len() <= 100
        && name.split(' ').all(|word| !word.is_empty() && word.bytes().all(|c| c > 32))
}
