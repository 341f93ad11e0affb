//! What a request asks for, read from its query and its body.

use serde_json::{Map, Value};

use crate::multipart;
use crate::problem::Problem;
use crate::request::{Request, pairs};
use crate::token::FORM_SECONDS;
use crate::tools::Tools;

/// The names in a query or a form that are not a tool's arguments.
const OWN_FIELDS: [&str; 6] = ["csrf", "once", "sent", "json", "format", "back"];

/// The token that this caller's next write must bring.
pub fn form_token(request: &Request, tools: &dyn Tools) -> Result<String, Problem> {
    Ok(tools.signer()?.make(&["form", &request.user], FORM_SECONDS))
}

pub(crate) struct Asked<'a> {
    pub tool: &'a str,
    pub is_post: bool,
    pub fields: Vec<(String, String)>,
    /// Uploaded files, each with its name.
    pub files: Vec<(String, Vec<u8>)>,
    /// A body in JSON.
    pub object: Map<String, Value>,
}

impl<'a> Asked<'a> {
    pub fn read(request: &'a Request, body: Option<&[u8]>) -> Result<Self, Problem> {
        let too_long = || Problem::new(413, "a request may hold 16 MiB", "send less");
        let (body, mut fields) = (body.ok_or_else(too_long)?, request.query.clone());
        let (mut object, mut files) = (Map::new(), Vec::new());
        if request.content_type.contains("json") && !body.is_empty() {
            let broken =
                |error| Problem::new(400, &format!("the body: {error}"), "send a JSON object");
            let (body, _, false) = encoding_rs::UTF_8.decode(body) else {
                return Err(Problem::new(400, "the body is not UTF-8", "send a JSON object"));
            };
            object = serde_json::from_str(&body).map_err(broken)?;
            if let Some(Value::String(token)) = object.shift_remove("csrf") {
                fields.push(("csrf".into(), token));
            }
        } else if request.content_type.starts_with("multipart/") {
            let broken = || Problem::new(400, "the multipart body is malformed", "send it again");
            multipart::read(body, &mut fields, &mut files).ok_or_else(broken)?;
        } else {
            fields.extend(pairs(body));
        }
        let tool = request.path.trim_end_matches(".json");
        Ok(Self { tool, is_post: request.method == "POST", fields, files, object })
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        let mut given = self.fields.iter().rev().filter(|(it, _)| it == name);
        given.next().map(|(_, value)| value.as_str()).filter(|value| !value.is_empty())
    }

    pub fn arguments(&self) -> impl Iterator<Item = &(String, String)> {
        self.fields.iter().filter(|(name, _)| !OWN_FIELDS.contains(&name.as_str()))
    }

    /// Refuses a write without a valid token, since Fossil does not check where a request to an
    /// extension came from.
    pub fn check_write(&self, request: &Request, tools: &dyn Tools) -> Result<(), Problem> {
        if !self.is_post {
            return Err(Problem::new(405, &format!("`{}` writes", self.tool), "send it by POST"));
        }
        let token = self.field("csrf").unwrap_or_default();
        if tools.signer()?.accepts(&["form", &request.user], token) {
            return Ok(());
        }
        Err(Problem::new(
            403,
            "the request has no valid token, so it may have come from another site",
            "if it was you, send it again; a program takes `csrf` from /ext/ocx2/token?json",
        ))
    }
}
