//! The table of tools, as the pages see it.

use std::path::Path;

use ocx2_cgi::token::Mint;
use ocx2_cgi::{Arguments, Offer, Problem, Request, Tools};
use ocx2_fossil::{Login, Repository};
use serde_json::Value;

use crate::error::{Error, Kind, Result};
use crate::files;
use crate::hub::Hub;
use crate::tools::{self, Call, Effect, Surface, arguments};
use crate::trust::keys::random_hex;

/// A call as the login, and with the capabilities, that Fossil gave a request.
pub fn call_of(request: &Request) -> Call<'static> {
    let (repository, user) = (request.repository.clone(), request.user.clone());
    let mut call = Call::new(Surface::Web, Some(repository), Some(user));
    call.capabilities = Some(request.capabilities.clone());
    call
}

/// The request that Fossil started this process for, with the rights that Fossil's own pages
/// would give its caller.
pub fn request() -> Result<Request> {
    let mut request = Request::from_environment().ok_or_else(|| {
        Error::bad_input("only Fossil starts this, as an extension", "serve the hub with `ocx2 up`")
    })?;
    let hub = Repository::open(Path::new(&request.repository))?;
    // Fossil lists the letters of the login that really asks. If the named login has more, the
    // name came from the server's environment.
    let is_vouched = |login: &Login| request.capabilities.includes(&login.capabilities);
    if request.user == "nobody" || !hub.login(&request.user)?.as_ref().is_some_and(is_vouched) {
        // Fossil's list for a visitor also has the letters of `anonymous`, which its pages deny.
        request.capabilities = hub.login("nobody")?.map(|it| it.capabilities).unwrap_or_default();
        request.user = "nobody".into();
    }
    request.sign_in = hub.sign_in_mark(&request.user)?;
    Ok(request)
}

impl Hub {
    /// Deleting its secret only ends the tokens that are out.
    pub fn mint(&self) -> Result<Mint> {
        let path = self.folder.join("web.key");
        let read = || files::read_hint::<String>(&path).filter(|secret| secret.len() == 64);
        let make = || {
            let _one_maker = files::lock(&path.with_extension("lock"))?;
            let secret = read().unwrap_or_else(|| random_hex(32));
            files::write_json(&path, &secret).map(|()| secret)
        };
        Ok(Mint { secret: read().map_or_else(make, Ok)?, now: jiff::Timestamp::now().as_second() })
    }
}

pub struct Table(pub Call<'static>);

impl Table {
    fn problem(&self, error: Error) -> Problem {
        let status = match error.kind {
            Kind::Failed => 422,
            Kind::BadInput => 400,
            Kind::Refused => 403,
            Kind::Unavailable => 503,
        };
        // `Problem` finds any other path by its look, but these may hold spaces.
        let home = std::env::var("OCX2_HOME").ok();
        let known = [(&self.0.repository, "the hub"), (&home, "$OCX2_HOME")];
        let hide = |text: String| {
            known.iter().fold(text, |text, (path, name)| match path {
                Some(path) if path.len() > 1 => text.replace(path, name),
                _ => text,
            })
        };
        Problem::new(status, &hide(error.message), &hide(error.hint))
    }
}

impl Tools for Table {
    fn offer(&self, tool: &str) -> Result<Offer, Problem> {
        let unknown = |error| Problem { status: 404, ..self.problem(error) };
        let spec = tools::find(tool).map_err(unknown)?.spec;
        spec.require_on(Surface::Web).map_err(|error| self.problem(error))?;
        Ok(Offer {
            writes: spec.effect != Effect::Reads,
            is_allowed: self.0.require_need(spec.need).is_ok(),
        })
    }

    fn schema(&self, tool: &str) -> Value {
        tools::find(tool).map(|row| row.input_on(Surface::Web)).unwrap_or_default()
    }

    fn call(&self, tool: &str, given: Arguments) -> Result<Value, Problem> {
        let answer = tools::find(tool).and_then(|row| {
            let mut all = arguments::from_text(row, given.fields)?;
            given.object.into_iter().for_each(|(name, value)| all[name] = value);
            tools::call(&self.0, tool, all)
        });
        answer.map(|answer| answer.json).map_err(|error| self.problem(error))
    }

    fn kind_of(&self, record: &str) -> &'static str {
        let query = "SELECT is_thread FROM record WHERE hash = ?1";
        match self.0.hub().and_then(|hub| hub.value(query, [record])) {
            Ok(Some(true)) => "thread",
            _ => "ticket",
        }
    }

    fn mint(&self) -> Result<Mint, Problem> {
        self.0.hub().and_then(Hub::mint).map_err(|error| self.problem(error))
    }
}
