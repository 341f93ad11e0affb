//! The model server: what it can do, one request to it, and the count of tokens.

use std::io::{BufReader, Read, Write};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use ureq::Body;
use ureq::http::Response;

use super::dialect::Dialect;
use super::stream::{self, Reply};
use super::{Failure, Options};
use crate::{direct, head};

/// The longest wait for one reply. The run's own time limits usually end a slow one sooner.
const REPLY_SECONDS: u64 = 1800;
const PROBE_SECONDS: u64 = 30;
const REPLY_BYTES: u64 = 16 << 20;
/// The context window that is assumed of a server that states none, until it refuses a request as
/// too long.
const WINDOW: u64 = 32_768;
const SMALLEST_WINDOW: u64 = 4096;

pub struct Client<'a> {
    options: &'a Options,
    out: &'a mut dyn Write,
    model: String,
    /// What stands between the address and the API's paths. Unknown until the server has answered.
    prefix: Option<&'static str>,
    pub dialect: Dialect,
    spent: u64,
    last_input: u64,
}

pub struct Server {
    pub takes_tools: bool,
    /// Some chat templates offer tools, but leave the model's earlier calls out of the prompt.
    pub shows_calls: bool,
    /// The context window, in tokens.
    pub window: usize,
}

impl<'a> Client<'a> {
    pub fn new(options: &'a Options, out: &'a mut dyn Write) -> Self {
        let (model, dialect) = (options.model.clone(), Dialect::default());
        Self { options, out, model, prefix: None, dialect, spent: 0, last_input: 0 }
    }

    pub fn print(&mut self, line: Value) {
        // A write fails only if the reader is gone, and then there is nobody to tell.
        let _ = writeln!(self.out, "{line}").and_then(|()| self.out.flush());
    }

    pub fn note(&mut self, text: &str) {
        self.print(json!({"type": "note", "text": text}));
    }

    /// Finds out what the server can do. llama.cpp ignores tools without an error, but says so in
    /// `/props`. Other servers refuse them with an error.
    pub fn probe(&mut self) -> Result<Server, Failure> {
        if !self.options.endpoint.starts_with("http://") {
            let hint = "the endpoint must begin http://; reach any other through a service";
            return Err(hint.to_owned().into());
        }
        let props = self.get("/props")?;
        let mut window = props["default_generation_settings"]["n_ctx"].as_u64();
        if window.is_none() {
            let mut served = self.get("/v1/models")?;
            if !served["data"].is_array() {
                served = self.get("/models")?;
            }
            let served = served["data"].as_array().map_or(&[][..], Vec::as_slice);
            if let ("default", Some(first)) = (&*self.model, served.first()) {
                self.model = first["id"].as_str().unwrap_or("default").to_owned();
            }
            let ours = served.iter().find(|model| model["id"] == self.model);
            window = ours.and_then(|model| model["max_model_len"].as_u64());
        }
        if window.is_none() {
            window = self.silent_window()?;
        }
        Ok(Server {
            takes_tools: props["chat_template_caps"]["supports_tools"] != false,
            shows_calls: props["chat_template_caps"]["supports_tool_calls"] != false,
            window: window.filter(|&tokens| tokens > 0).unwrap_or(WINDOW).min(1 << 24) as usize,
        })
    }

    /// The window of a server that cuts a long conversation without an error. Such a server states
    /// it only for a loaded model.
    fn silent_window(&mut self) -> Result<Option<u64>, Failure> {
        let mut loaded = self.get("/api/ps")?;
        if !loaded["models"].is_array() {
            return Ok(None);
        }
        if self.window_among(&loaded).is_none() {
            self.note("The server is loading the model.");
            // A request with no prompt only loads. If it fails, the first real one will say why.
            self.post("/api/generate", &json!({"model": self.model, "stream": false}).to_string())?;
            loaded = self.get("/api/ps")?;
        }
        Ok(self.window_among(&loaded).or(Some(SMALLEST_WINDOW)))
    }

    fn window_among(&self, loaded: &Value) -> Option<u64> {
        let names = [self.model.clone(), format!("{}:latest", self.model)];
        let is_ours = |name: &str| names.iter().any(|ours| ours.eq_ignore_ascii_case(name));
        let mut models = loaded["models"].as_array()?.iter();
        models.find(|model| model["name"].as_str().is_some_and(is_ours))?["context_length"].as_u64()
    }

    /// Sends `request` and waits for the whole of a reply of at most `most` tokens.
    pub fn ask(&mut self, mut request: Value, most: usize) -> Result<Reply, Failure> {
        let limit = self.options.tokens.unwrap_or(u64::MAX);
        // The next prompt costs about as much as the last one, or more.
        let left = limit.saturating_sub(self.spent + self.last_input);
        if left == 0 {
            return Err(self.over(limit));
        }
        request["model"] = json!(self.model);
        let (body, stream) = loop {
            let sent = self.dialect.complete(request.clone(), left.min(most as u64));
            let body = sent.to_string();
            match self.begin_reply(&body) {
                Ok(stream) => break (body, stream.into_reader().take(REPLY_BYTES)),
                Err(failure) if self.dialect.learn(&sent, &failure) => {}
                Err(failure) => return Err(failure),
            }
        };
        let mut noted = Instant::now();
        let offered = request["tools"].as_array().map_or(&[][..], Vec::as_slice);
        let reply = stream::read(BufReader::new(stream), offered, &mut || {
            // The note keeps a slow reply from counting as an idle turn.
            if noted.elapsed() > Duration::from_secs(10) {
                self.note("The model is still writing.");
                noted = Instant::now();
            }
        })?;
        let guess = |bytes: usize| bytes.div_ceil(4) as u64;
        let (input, output) = reply.usage.unwrap_or((guess(body.len()), guess(reply.bytes())));
        self.print(json!({"type": "usage", "input_tokens": input, "output_tokens": output}));
        self.spent += input + output;
        self.last_input = input;
        // The agent stops itself here. Otherwise the gate could end the turn for its limit in the
        // middle of an edit.
        if self.spent > limit { Err(self.over(limit)) } else { Ok(reply) }
    }

    /// A service hides the server's own address, so only a 404 shows that it takes no `/v1`.
    fn begin_reply(&mut self, body: &str) -> Result<Body, Failure> {
        let mut prefix = self.prefix.unwrap_or("/v1");
        let mut response = self.post(&format!("{prefix}/chat/completions"), body)?;
        if self.prefix.is_none() && response.status() == 404 {
            let bare = self.post("/chat/completions", body)?;
            if bare.status() != 404 {
                (prefix, response) = ("", bare);
            }
        }
        self.prefix = Some(prefix);
        let (parts, stream) = response.into_parts();
        if parts.status.is_success() {
            return Ok(stream);
        }
        let retry = parts.headers.get("retry-after").and_then(|v| v.to_str().ok()?.parse().ok());
        Err(refusal(parts.status.as_u16(), retry, stream.into_reader()))
    }

    fn post(&self, path: &str, body: &str) -> Result<Response<Body>, Failure> {
        let post = self.keyed(direct(REPLY_SECONDS).post(self.url(path)));
        post.content_type("application/json").send(body).map_err(unreachable)
    }

    fn over(&self, limit: u64) -> Failure {
        format!("limits.tokens is spent: {} of {limit} used", self.spent).into()
    }

    /// Gets one of the server's pages as JSON. It is null if the server has no such page.
    fn get(&self, path: &str) -> Result<Value, Failure> {
        let get = self.keyed(direct(PROBE_SECONDS).get(self.url(path)));
        let body = get.call().map_err(unreachable)?.into_body().into_reader();
        Ok(serde_json::from_reader(BufReader::new(body.take(REPLY_BYTES))).unwrap_or_default())
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.options.endpoint.trim_end_matches('/').trim_end_matches("/v1"))
    }

    fn keyed<B>(&self, request: ureq::RequestBuilder<B>) -> ureq::RequestBuilder<B> {
        match self.options.key.as_deref().filter(|key| !key.is_empty()) {
            Some(key) => request.header("Authorization", format!("Bearer {key}")),
            None => request,
        }
    }
}

fn unreachable(error: ureq::Error) -> Failure {
    format!("the model server does not answer ({error}); see that it is running").into()
}

fn refusal(status: u16, retry_seconds: Option<u64>, body: impl Read) -> Failure {
    let mut bytes = Vec::new();
    let _ = body.take(64 << 10).read_to_end(&mut bytes);
    let said = match serde_json::from_slice(&bytes) {
        Ok(json) => stream::complaint(&json),
        Err(_) => String::from_utf8_lossy(&bytes).into_owned(),
    };
    let hint = if matches!(status, 502 | 504) { "; see that it is running" } else { "" };
    let message = format!("the model server answered {status}: {}{hint}", head(said.trim(), 500));
    Failure { message, status: Some(status), retry_seconds }
}
