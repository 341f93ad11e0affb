//! Calls a tool of the hub's extension.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};

/// How long a hub may take to answer, beside the time that it was asked to wait.
const PATIENCE: u64 = 20;

#[derive(Deserialize)]
struct Refusal {
    error: Error,
}

pub(crate) fn ask<T: DeserializeOwned>(
    url: &str,
    cookie: &str,
    tool: &str,
    arguments: &impl Serialize,
    waits: u64,
) -> Result<T> {
    let (page, body) = (format!("ext/ocx2/{tool}"), serde_json::to_vec(arguments)?);
    let silence = Duration::from_secs(waits + PATIENCE);
    let (status, body) = ocx2_fossil::post_json(url, &page, cookie, &body, silence)?;
    if let Ok(Refusal { error }) = serde_json::from_slice(&body) {
        return Err(error);
    }
    let said = format!("{url}/{page} answered with HTTP {status}");
    match status {
        200 => serde_json::from_slice(&body).map_err(|why| {
            let hint = "check the URL, and that both hosts run the same release of ocx2";
            Error::unavailable(format!("{said}, but not as ocx2 does: {why}"), hint)
        }),
        302 | 401 | 403 => Err(Error::refused(said, "check the login and its password")),
        404 => Err(Error::unavailable(
            format!("{said}: the hub does not serve the ocx2 extension"),
            "serve it with `ocx2 up`, or give your own server the `--extroot` that `ocx2 doctor` names",
        )),
        _ => Err(Error::unavailable(said, "check that the hub is served, then try again")),
    }
}
