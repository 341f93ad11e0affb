//! A record's live feed, as server-sent events.

use std::io;
use std::time::{Duration, Instant};

use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use serde_json::json;
use tokio::sync::{Semaphore, mpsc};

use super::body::{Body, Reply};
use super::{FrontServer, plain, reply};
use crate::base::error::{Error, Result};
use crate::surfaces::web;
use crate::tools::common::call::Call;
use crate::tools::common::feed::{Feed, may_watch};
use crate::tools::common::row::Surface;
use crate::tools::common::table::Table;

/// The most open feeds. It is below the front server's connections, so that open pages can never
/// keep a sync out.
const FEEDS: usize = 128;
/// Keeps a proxy from closing a quiet feed, and finds readers that have gone.
const HEARTBEAT: Duration = Duration::from_secs(10);

static PLACES: Semaphore = Semaphore::const_new(FEEDS);

/// What a page's token lets its holder follow.
struct Pass<'a> {
    call: Call<'static>,
    record: &'a str,
    /// The state of the login's sign-in when the token was made.
    sign_in: String,
}

impl<'a> Pass<'a> {
    fn of(
        table: &'static Table,
        repository: &str,
        query: &'a [(String, String)],
    ) -> Result<Option<Self>> {
        let field = |name| query.iter().find(|(it, _)| it == name).map_or("", |it| &*it.1);
        let (login, record) = (field("login"), field("record"));
        let call = Call::new(table, Surface::Web, Some(repository.into()), Some(login.into()));
        let (signer, sign_in) =
            (web::token_signer(call.hub()?)?, call.hub()?.repo.sign_in_digest(login)?);
        let is_genuine = signer.accepts(&["live", login, &sign_in, record], field("token"));
        Ok(is_genuine.then_some(Self { call, record, sign_in }))
    }

    /// Fails once the login has signed out, or has lost the right to watch.
    fn check(&self) -> Result<()> {
        self.call.record(self.record)?;
        let sign_in = self.call.hub()?.repo.sign_in_digest(&self.call.user()?)?;
        if sign_in == self.sign_in && may_watch(&self.call)? {
            return Ok(());
        }
        Err(Error::refused("the login may no longer watch", "sign in again"))
    }
}

impl FrontServer {
    pub(super) fn live_feed(&self, query: Vec<(String, String)>) -> Result<Reply> {
        let (table, repository) = (self.table, self.repository.to_string_lossy().into_owned());
        if Pass::of(table, &repository, &query).ok().flatten().is_none_or(|it| it.check().is_err())
        {
            return reply(plain(403, "The token is not good: load the page again."));
        }
        let Ok(place) = PLACES.try_acquire() else {
            return reply(plain(503, "Too many feeds are open."));
        };
        let (reader, mut events) = mpsc::channel::<Bytes>(1);
        // A feed ends when its reader has left, or may no longer watch.
        std::thread::Builder::new().spawn(move || {
            let _place = place;
            Pass::of(table, &repository, &query)?.map_or(Ok(()), |pass| send_events(&pass, &reader))
        })?;
        let frames = futures_util::stream::poll_fn(move |task| {
            events.poll_recv(task).map(|event| event.map(|it| Ok::<_, io::Error>(Frame::data(it))))
        });
        // The last header tells a proxy that buffers by default not to.
        let start = hyper::Response::builder()
            .header("Content-Type", "text/event-stream")
            .header("Cache-Control", "no-store")
            .header("X-Accel-Buffering", "no");
        Ok(start.body(Body::new(StreamBody::new(frames))).map_err(io::Error::other)?)
    }
}

fn send_events(pass: &Pass, reader: &mpsc::Sender<Bytes>) -> Result<()> {
    let send = |text: String| reader.blocking_send(text.into()).map_err(io::Error::other);
    let records = pass.call.shown(Some(pass.record))?;
    let mut feed = Feed::new(pass.call.hub()?, records, true)?;
    send(": open\n\n".into())?;
    let mut beat = Instant::now();
    while !reader.is_closed() {
        let events = feed.wait()?;
        // Checked after the events were read, so that nothing from after a sign-out is sent.
        pass.check()?;
        for event in events.iter().map(|event| json!(event)) {
            let name = event["event"].as_str().unwrap_or_default();
            send(format!("event: {name}\ndata: {event}\n\n"))?;
        }
        if beat.elapsed() > HEARTBEAT {
            send(":\n\n".into())?;
            beat = Instant::now();
        }
    }
    Ok(())
}
