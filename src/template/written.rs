//! A template as it is written: JSON, or Markdown with a block of it, in a file, at a URL or on a
//! wiki page.

use std::io::Read;
use std::time::Duration;

use ocx2_protocol::{MESSAGE_BYTES, message};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use serde_json::Value;

use crate::base::error::{AtPath, Error, Result};
use crate::base::{files, hosts};
use crate::hub::Hub;
use crate::hub::pages::trusted_page;

const FETCH_TIME: Duration = Duration::from_secs(10);

pub(crate) struct Written {
    pub json: Value,
    /// The words before the block, if the whole is a message as it would be posted.
    pub text: String,
}

impl Written {
    pub(crate) fn read(source: &str, whole: &str) -> Result<Self> {
        let hint = "correct it, then try again";
        let wrong = |why: String| Error::bad_input(format!("the template `{source}`: {why}"), hint);
        let (start, block) = if whole.trim_start().starts_with('{') {
            (0, whole)
        } else {
            let why = "it holds no JSON object at its very start or in a fenced block";
            last_block(whole).ok_or_else(|| wrong(format!("{why}; JSON takes no comments")))?
        };
        let json = message::parse(block, whole[..start].matches('\n').count()).map_err(wrong)?;
        let text = match json.get("ocx") {
            None => "",
            Some(kind) if kind == "run" => message::Parts::of(whole).text,
            Some(kind) => return Err(wrong(format!("`ocx` is {kind}, and a template is a run"))),
        };
        let text = if text.len() == whole.len() { "" } else { text };
        Ok(Self { json, text: text.into() })
    }
}

/// The last fenced block that holds an object, and where it starts.
fn last_block(markdown: &str) -> Option<(usize, &str)> {
    let blocks = Parser::new(markdown).into_offset_iter().filter_map(|(event, range)| {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) = event else { return None };
        let (_, inside) = markdown[range.clone()].split_once('\n')?;
        let block = inside.trim_end().trim_end_matches(['`', '~']);
        let is_object = message::is_json_fence(&info) && block.trim_start().starts_with('{');
        is_object.then_some((range.end - inside.len(), block))
    });
    blocks.last()
}

/// Reads no more than a template may be, whatever the source would give.
fn bounded(source: &str, reader: impl Read) -> Result<Written> {
    let mut bytes = Vec::new();
    // The limit leaves room for UTF-16, and for words around the block.
    let most = 4 * MESSAGE_BYTES;
    reader.take(most as u64 + 1).read_to_end(&mut bytes).map_err(|why| unreadable(source, why))?;
    if bytes.len() > most {
        let message = format!("the template `{source}` is too large; a run's limit is 1 MiB");
        return Err(Error::bad_input(message, "make it smaller"));
    }
    Written::read(source, &files::text(&bytes).at(source)?)
}

fn unreadable(source: &str, why: impl std::fmt::Display) -> Error {
    Error::bad_input(
        format!("cannot read the template `{source}`: {why}"),
        "check what `--from` or TEMPLATE names, then try again",
    )
}

pub(super) fn in_file(path: &str) -> Result<Written> {
    bounded(path, std::fs::File::open(path).map_err(|why| unreadable(path, why))?)
}

pub(super) fn at_url(url: &str) -> Result<Written> {
    let shown = hosts::without_login(url);
    let request = ocx2_fossil::http_agent().get(url).config().timeout_global(Some(FETCH_TIME));
    let response = request.build().call().map_err(|why| unreadable(&shown, why))?;
    if !response.status().is_success() {
        return Err(unreadable(&shown, format_args!("the server answered {}", response.status())));
    }
    bounded(&shown, response.into_body().into_reader())
}

pub(super) fn on_page(hub: &Hub, name: &str) -> Result<Option<Written>> {
    let Some((_, text)) = trusted_page(hub, name)? else { return Ok(None) };
    let written = Written::read(name, &files::decode(text.as_bytes()))?;
    Ok(Some(Written { text: String::new(), ..written }))
}
