//! Calls that a model wrote in its reply's text, because its server did not take them for calls.

use serde_json::Value;

use super::stream::Call;

/// The calls in a reply's text: each in its tags, or one as the whole reply. A broken call is still
/// a call, so that the model hears what is wrong with it.
pub fn calls(text: &str, offered: &[Value]) -> Vec<Call> {
    let tagged = text.split("<tool_call>").skip(1);
    let tagged = tagged.filter_map(|part| part.split("</tool_call>").next());
    let tagged = tagged.filter(|part| part.trim().starts_with('{'));
    let calls = Vec::from_iter(tagged.map(|part| read(unwrapped(part)).unwrap_or_default()));
    if !calls.is_empty() {
        return calls;
    }
    let opens = |name| text.trim_start().starts_with(&format!(r#"{{"name": {name}, "arguments""#));
    let broken = names(offered).any(opens).then(Call::default);
    bare_call(unwrapped(text), offered).or(broken).into_iter().collect()
}

/// The call, if all of `json` is one that gives arguments to an offered tool.
pub fn bare_call(json: &str, offered: &[Value]) -> Option<Call> {
    let is_offered = |call: &Call| names(offered).any(|name| *name == call.name);
    read(json).filter(|call| is_offered(call) && !call.arguments.is_empty())
}

fn names(offered: &[Value]) -> impl Iterator<Item = &Value> {
    offered.iter().map(|tool| &tool["function"]["name"])
}

fn read(json: &str) -> Option<Call> {
    let call: Value = serde_json::from_str(json).ok()?;
    let arguments = match call.get("arguments").or(call.get("parameters")) {
        Some(Value::String(text)) if text.is_empty() => "{}".into(),
        Some(Value::String(text)) => text.clone(),
        other => other.map(Value::to_string).unwrap_or_default(),
    };
    Some(Call { name: call["name"].as_str()?.into(), arguments, ..Call::default() })
}

/// The JSON object that opens the text, without a fence or a tag around it.
fn unwrapped(text: &str) -> &str {
    let Some((start, end)) = text.find('{').zip(text.rfind('}')) else { return text };
    let lead = text[..start].trim();
    let is_wrapper = lead.is_empty() || (lead.starts_with(['`', '<']) && !lead.contains(' '));
    text.get(start..=end).filter(|_| is_wrapper).unwrap_or(text)
}
