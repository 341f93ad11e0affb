//! The bodies of requests and replies, for code that blocks while the server's runtime moves them.

use std::io::{self, Read};
use std::time::Duration;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body as _, Bytes, Incoming};
use tokio::runtime::Handle;

/// How long a client may stay silent.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) type Body = BoxBody<Bytes, io::Error>;
pub(crate) type Reply = hyper::Response<Body>;

pub(crate) fn whole(bytes: impl Into<Bytes>) -> Body {
    Body::new(Full::new(bytes.into()).map_err(io::Error::other))
}

pub(crate) fn passed_on(body: Incoming) -> Body {
    Body::new(body.map_err(io::Error::other))
}

pub(crate) fn wait<T>(patience: Duration, work: impl Future<Output = T>) -> io::Result<T> {
    Ok(Handle::current().block_on(tokio::time::timeout(patience, work))?)
}

/// A copy of the reply's body, if the reply states a length below `most`.
pub(crate) fn peek(reply: &mut Reply, most: u64) -> io::Result<Option<Bytes>> {
    if reply.body().size_hint().exact().is_none_or(|length| length >= most) {
        return Ok(None);
    }
    let bytes = wait(PATIENCE, std::mem::take(reply.body_mut()).collect())??.to_bytes();
    *reply.body_mut() = whole(bytes.clone());
    Ok(Some(bytes))
}

pub(crate) struct BodyReader {
    arrived: Bytes,
    pub rest: Incoming,
}

impl BodyReader {
    pub(crate) fn new(rest: Incoming) -> Self {
        Self { arrived: Bytes::new(), rest }
    }
}

impl Read for BodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.arrived.is_empty() {
            let Some(frame) = wait(PATIENCE, self.rest.frame())? else { return Ok(0) };
            self.arrived = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        }
        (&self.arrived.split_to(buffer.len().min(self.arrived.len()))[..]).read(buffer)
    }
}
