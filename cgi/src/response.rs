//! An extension's answer, which Fossil passes on once it is whole.

use std::io::{self, Write};

use http::StatusCode;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let response = Self { status, headers: Vec::new(), body: body.into() };
        response.with("Content-Type", content_type).with("X-Content-Type-Options", "nosniff")
    }

    pub fn json(status: u16, value: &Value) -> Self {
        Self::new(status, "application/json", format!("{value}\n"))
    }

    pub fn redirect(to: &str) -> Self {
        Self::new(302, "text/plain", "").with("Location", to)
    }

    pub fn with(mut self, header: &'static str, value: &str) -> Self {
        self.headers.push((header, value.replace(char::is_control, "")));
        self
    }

    /// Writes it to standard output.
    pub fn send(&self) -> io::Result<()> {
        let mut out = io::stdout().lock();
        let reason = StatusCode::from_u16(self.status).ok().and_then(|it| it.canonical_reason());
        write!(out, "Status: {} {}\r\n", self.status, reason.unwrap_or("Error"))?;
        for (name, value) in &self.headers {
            write!(out, "{name}: {value}\r\n")?;
        }
        write!(out, "\r\n")?;
        out.write_all(&self.body)?;
        out.flush()
    }
}
