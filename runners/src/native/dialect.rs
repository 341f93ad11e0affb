//! What this server has shown that it wants of a request. A turn learns each thing once.

use serde_json::{Value, json};

use super::Failure;

const CAP: &str = "max_tokens";
const NEWER_CAP: &str = "max_completion_tokens";
/// The fields that a request can do without.
const OPTIONAL: [&str; 9] = [
    CAP,
    NEWER_CAP,
    "temperature",
    "reasoning_effort",
    "chat_template_kwargs",
    "stream_options",
    "structured_outputs",
    "grammar",
    "seed",
];

#[derive(Default)]
pub struct Dialect {
    refused: Vec<&'static str>,
    /// The model has spent a whole reply on thinking.
    pub must_not_think: bool,
}

impl Dialect {
    /// The whole request for a streamed reply of at most `most` tokens.
    pub fn complete(&self, mut request: Value, most: u64) -> Value {
        request[if self.refused.contains(&CAP) { NEWER_CAP } else { CAP }] = json!(most);
        request["stream"] = json!(true);
        request["stream_options"] = json!({"include_usage": true});
        if self.must_not_think {
            // Each kind of server reads one of the two.
            request["reasoning_effort"] = json!("none");
            request["chat_template_kwargs"] = json!({"enable_thinking": false});
        }
        if let Some(fields) = request.as_object_mut() {
            fields.retain(|name, _| !self.refused.contains(&name.as_str()));
        }
        request
    }

    /// Notes the optional field of `sent` that a refusal names. False if it names none.
    pub fn learn(&mut self, sent: &Value, failure: &Failure) -> bool {
        let is_named = |name: &&str| !sent[*name].is_null() && failure.is_refusal_about(&[*name]);
        let is_about_the_request = matches!(failure.status, Some(400 | 422));
        let named = OPTIONAL.into_iter().find(is_named);
        let named = named.filter(|_| is_about_the_request && !failure.is_overflow());
        self.refused.extend(named);
        named.is_some()
    }
}
