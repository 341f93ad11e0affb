//! The extension that Fossil starts for each request to ocx2's pages, and the tools that it offers them.

use base64::prelude::{BASE64_STANDARD, Engine};
use ocx2_cgi::token::TokenSigner;
use ocx2_cgi::{Arguments, Offer, Problem, Tools};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::base::error::{Error, Kind, Result, unless_gone};
use crate::base::files;
use crate::base::random::random_hex;
use crate::hub::Hub;
use crate::hub::records::RecordKind;
use crate::tools::common::call::Call;
use crate::tools::common::row::{Effect, HelpGroup, Need, Spec, Surface, Tool};
use crate::tools::common::views::Nothing;
use crate::tools::common::{arguments, web};

/// Answers one request that Fossil passes to `/ext/ocx2`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Extension {}

impl Tool for Extension {
    const SPEC: Spec = Spec::new("ext-ocx2", HelpGroup::Plumbing, Need::Nothing, Effect::Writes);
    type Output = Nothing;

    fn run(self, call: &Call) -> Result<Nothing> {
        let request = web::request()?;
        let body = request.read_body(ocx2_cgi::BODY_BYTES)?;
        let (repository, user) = (request.repository.clone(), request.user.clone());
        let mut caller = Call::new(call.table, Surface::Web, Some(repository), Some(user));
        caller.capabilities = Some(request.capabilities.clone());
        unless_gone(ocx2_cgi::answer(&request, body.as_deref(), &WebTools(caller)).send())?;
        Ok(Nothing {})
    }
}

/// Loads the signer of the pages' tokens. Deleting its secret only ends the tokens that have been
/// given out.
pub(super) fn token_signer(hub: &Hub) -> Result<TokenSigner> {
    let path = hub.folder.join("web.key");
    let read = || files::read_cached::<String>(&path).filter(|secret| secret.len() == 64);
    let make = || {
        let _one_maker = files::lock(&path.with_extension("lock"))?;
        let secret = read().unwrap_or_else(|| random_hex(32));
        files::write_json(&path, &secret).map(|()| secret)
    };
    let secret = read().map_or_else(make, Ok)?;
    Ok(TokenSigner { secret, now: jiff::Timestamp::now().as_second() })
}

/// The tools, called as the login and with the capabilities that Fossil gave a request.
struct WebTools(Call<'static>);

impl WebTools {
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

impl Tools for WebTools {
    fn offer(&self, tool: &str) -> Result<Offer, Problem> {
        let unknown = |error| Problem { status: 404, ..self.problem(error) };
        let spec = self.0.table.find(tool).map_err(unknown)?.spec;
        spec.require_on(Surface::Web).map_err(|error| self.problem(error))?;
        Ok(Offer {
            writes: spec.effect != Effect::Reads,
            is_allowed: self.0.require_need(spec.need).is_ok(),
        })
    }

    fn schema(&self, tool: &str) -> Value {
        self.0.table.find(tool).map(|row| row.input_on(Surface::Web)).unwrap_or_default()
    }

    fn call(&self, tool: &str, given: Arguments) -> Result<Value, Problem> {
        let answer = self.0.table.find(tool).and_then(|row| {
            let uploads = given.files.into_iter().map(|(name, bytes)| {
                ("upload".to_owned(), format!("{name}:{}", BASE64_STANDARD.encode(bytes)))
            });
            let mut all = arguments::from_text(row, given.fields.into_iter().chain(uploads))?;
            given.object.into_iter().for_each(|(name, value)| all[name] = value);
            let work = || self.0.tool(tool, all).map(|answer| answer.json);
            match &given.once {
                Some(key) => super::once::once(self.0.hub()?, key, work),
                None => work(),
            }
        });
        answer.map_err(|error| self.problem(error))
    }

    fn kind_of(&self, record: &str) -> &'static str {
        match self.0.hub().and_then(|hub| hub.find_record(record)) {
            Ok(Some(it)) if it.kind == RecordKind::Thread => "thread",
            _ => "ticket",
        }
    }

    fn signer(&self) -> Result<TokenSigner, Problem> {
        self.0.hub().and_then(token_signer).map_err(|error| self.problem(error))
    }
}
