//! Tries a key against its service, with one request that costs nothing.

use std::collections::BTreeMap;

use ureq::http::HeaderName;

use super::policy::{self, Policy};
use crate::base::error::{Error, Result};
use crate::base::hosts;
use crate::proxy;

/// Stands for the key in a header's value.
const KEY: &str = "$$key$$";

#[derive(serde::Deserialize)]
pub(crate) struct Trial {
    url: String,
    headers: BTreeMap<String, String>,
}

impl Trial {
    pub(crate) fn known(secret: &str) -> Option<Self> {
        let known = include_str!("../../data/key-checks.json");
        let known = serde_json::from_str::<BTreeMap<String, Self>>(known);
        known.expect("the built-in data parses").remove(secret)
    }

    pub(crate) fn at(url: &str, header: Option<&str>) -> Result<Self> {
        if !proxy::valid_upstream(url) {
            let hint = "give an http or https URL, with no password or query";
            return Err(Error::bad_input("`--url` is not a service's address", hint));
        }
        let name = header.unwrap_or("authorization").parse::<HeaderName>();
        let name = name.map_err(|_| {
            Error::bad_input("`--header` is not the name of a header", "give just the name")
        })?;
        let value = if name == "authorization" { format!("Bearer {KEY}") } else { KEY.into() };
        Ok(Self { url: url.into(), headers: [(name.to_string(), value)].into() })
    }

    /// Says that the service accepted the key, or fails with what it said instead.
    pub(crate) fn run(&self, policy: &Policy, name: &str, key: &str) -> Result<String> {
        let url = &self.url;
        policy::reach(policy, "url", &hosts::authority(url))?;
        let headers = self.headers.iter().map(|(name, value)| (&**name, value.replace(KEY, key)));
        match proxy::status_of(url, headers) {
            Ok(200..300) => Ok(format!("{url} accepted {name}.")),
            Ok(status @ (401 | 403)) => Err(Error::failed(
                format!("{url} rejected {name} with status {status}"),
                format!("run `ocx2 secret set {name}` with a key that works"),
            )),
            Ok(status) => Err(Error::unavailable(
                format!("{url} answered {status}, which says nothing of {name}"),
                "check the URL, or try again later",
            )),
            Err(why) => Err(Error::unavailable(
                format!("{url} could not be asked: {why}"),
                "check the URL and this host's network",
            )),
        }
    }
}
