//! Puts a streamed reply together. A reply that is cut off is not used at all.

use std::collections::BTreeMap;
use std::io::BufRead;

use serde_json::Value;

use super::written;
use crate::head;

#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<Call>,
    /// The reply reached the most tokens that the request allowed.
    pub too_long: bool,
    /// The size of its thinking, which is no part of `text`.
    pub thought_bytes: usize,
    /// Tokens in and out.
    pub usage: Option<(u64, u64)>,
}

#[derive(Default)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// What the server attached to the call, and wants back with it.
    pub extra: Value,
}

impl Reply {
    pub fn bytes(&self) -> usize {
        let arguments: usize = self.calls.iter().map(|call| call.arguments.len()).sum();
        self.thought_bytes + self.text.len() + arguments
    }

    pub fn only_thinks(&self) -> bool {
        self.thought_bytes > 0 && self.text.trim().is_empty() && self.calls.is_empty()
    }
}

pub fn read(
    stream: impl BufRead,
    offered: &[Value],
    alive: &mut dyn FnMut(),
) -> Result<Reply, String> {
    let mut reply = Reply::default();
    // Where in `reply.calls` each index of the stream goes on.
    let mut places = BTreeMap::<Option<u64>, usize>::new();
    let (mut begun, mut finished) = (false, false);
    let mut first_line = None;
    let cut_off = "the model server's reply was cut off; see the server's log";
    for line in stream.split(b'\n') {
        let line = line.map_err(|error| format!("{cut_off} ({error})"))?;
        let Some(data) = crate::events::data(&line).map(String::from_utf8_lossy) else { continue };
        if data == "[DONE]" {
            break;
        }
        let Ok(chunk) = serde_json::from_str::<Value>(&data) else {
            return Err(format!("the model server sent broken JSON: {}", head(&data, 120)));
        };
        if !chunk["error"].is_null() {
            return Err(format!("the model server failed: {}", head(&complaint(&chunk), 500)));
        }
        alive();
        let count = |key: &str| Some(chunk["usage"][key].as_u64()?.min(u32::MAX.into()));
        reply.usage = count("prompt_tokens").zip(count("completion_tokens")).or(reply.usage);
        let choice = &chunk["choices"][0];
        begun |= choice.is_object();
        finished |= choice["finish_reason"].is_string();
        reply.too_long |= choice["finish_reason"] == "length";
        let words = choice["delta"]["content"].as_str().unwrap_or_default();
        reply.text += words;
        if first_line.is_none() && words.contains('\n') {
            let as_call =
                |line: &str| written::bare_call(line, offered).map(|_| line.trim().to_owned());
            first_line = reply.text.trim_start().split_once('\n').map(|(line, _)| as_call(line));
        }
        // A model that writes its call as bare text may go on to guess what follows it, until the
        // window is full. The call is all that counts, so the rest is not waited for.
        if let Some(Some(call)) = &first_line
            && reply.text.trim() != call
        {
            return Ok(Reply { text: call.clone(), too_long: false, ..reply });
        }
        let thought = ["reasoning", "reasoning_content"].map(|key| choice["delta"][key].as_str());
        reply.thought_bytes += thought.into_iter().flatten().next().map_or(0, str::len);
        for part in choice["delta"]["tool_calls"].as_array().into_iter().flatten() {
            let (index, id) = (part["index"].as_u64(), part["id"].as_str().unwrap_or_default());
            // Some servers give whole calls no index, or all the same one.
            let is_named = part["function"]["name"].as_str().is_some_and(|name| !name.is_empty());
            let begins_another =
                |call: &Call| is_named && (index.is_none() || (!id.is_empty() && call.id != id));
            if places.get(&index).is_none_or(|&place| begins_another(&reply.calls[place])) {
                places.insert(index, reply.calls.len());
                reply.calls.push(Call::default());
            }
            let call = &mut reply.calls[places[&index]];
            if !id.is_empty() {
                call.id = id.to_owned();
            }
            if !part["extra_content"].is_null() {
                call.extra = part["extra_content"].clone();
            }
            call.name += part["function"]["name"].as_str().unwrap_or_default();
            match &part["function"]["arguments"] {
                Value::String(more) => call.arguments += more,
                Value::Null => {}
                whole => call.arguments = whole.to_string(),
            }
        }
    }
    if !begun {
        return Err("the server's answer is not a chat completion stream; check its address".into());
    }
    if !finished {
        return Err(cut_off.into());
    }
    // Some templates open the thinking in the prompt; an answer may also just mention the tag.
    if let Some((thinking, answer)) = reply.text.split_once("</think>")
        && (thinking.trim_start().starts_with("<think>") || !thinking.ends_with([' ', '`']))
    {
        reply.thought_bytes += thinking.trim().len();
        reply.text = answer.trim_start().to_owned();
    } else if reply.text.trim_start().starts_with("<think>") {
        reply.thought_bytes += std::mem::take(&mut reply.text).len();
    }
    Ok(reply)
}

/// The message of an error, wherever this server puts it.
pub fn complaint(body: &Value) -> String {
    let places =
        [&body["error"]["message"], &body["error"], &body["message"], &body[0]["error"]["message"]];
    places.into_iter().find_map(Value::as_str).map_or_else(|| body.to_string(), str::to_owned)
}
