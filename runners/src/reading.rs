//! How to pick values out of the JSON lines that a program prints.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How standard output is read. With no field set, all of it is the answer. Otherwise it is JSON
/// lines, and each field is a pick: any number of `path=value` conditions on a line, then the
/// dotted path of a value in it, as in `type=done usage.input`. In a path, `*` is every item.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Reading {
    /// The answer. The last one counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Pick>,
    /// The id that resumes the conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<Pick>,
    /// For `input_tokens`, `output_tokens` and `cost_usd`: the numbers to add up.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub usage: BTreeMap<String, Vec<Pick>>,
    /// The keys of `usage` that the program counts over the whole conversation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cumulative: Vec<String>,
    /// The message of an error that ends the turn; the first pick that a line has.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub error: Vec<Pick>,
    /// That error's HTTP status: 401 is a lapsed sign-in, 402 an empty account, 429 a rate limit,
    /// and 408 or 500 and above an outage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Pick>,
    /// How many seconds the provider says to wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_seconds: Option<Pick>,
    /// The Unix time at which the provider says that a rate limit lifts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Pick>,
    /// Phrases of an error without a status that says that the provider is down or the connection broke.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outage: Vec<String>,
    /// Phrases of an error that says that the account has no credit.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub no_credit: Vec<String>,
    /// Phrases of an error that says to wait, in any letter case.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rate_limited: Vec<String>,
    /// Phrases of an error that says to sign in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signed_out: Vec<String>,
    /// Phrases of an error that says that `limits.tokens` is spent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub over_tokens: Vec<String>,
    /// What the live feed shows: the values that a line has, side by side.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub progress: Vec<Pick>,
}

impl Reading {
    /// All of standard output is the answer.
    pub fn is_text(&self) -> bool {
        *self == Self::default()
    }
}

/// Conditions on a line, then the dotted path of a value: `type=done usage.input`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Pick(String);

impl TryFrom<String> for Pick {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut words = text.split_whitespace();
        let ends_in_path = words.next_back().is_some_and(|path| !path.contains('='));
        if ends_in_path && words.all(|word| word.contains('=')) {
            return Ok(Self(text));
        }
        Err(format!(
            "{text:?} is not a pick; write conditions and a path, as in \"type=done text\""
        ))
    }
}

impl Pick {
    pub(crate) fn values<'a>(&self, line: &'a Value) -> Vec<&'a Value> {
        let mut words = self.0.split_whitespace();
        let path = words.next_back().unwrap_or_default();
        let holds = |(path, wanted)| follow(line, path).into_iter().any(|got| text(got) == wanted);
        let applies = words.filter_map(|word| word.split_once('=')).all(holds);
        if applies { follow(line, path) } else { Vec::new() }
    }

    pub(crate) fn text(&self, line: &Value) -> Option<String> {
        let texts: Vec<_> = self.values(line).into_iter().map(text).collect();
        (!texts.is_empty()).then(|| texts.join("\n"))
    }

    /// The sum of the numbers picked. Headers give theirs as text.
    pub(crate) fn number(&self, line: &Value) -> Option<f64> {
        let number = |value: &Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
        let numbers = self.values(line).into_iter().filter_map(number);
        numbers.filter(|n| (0.0..1e15).contains(n)).reduce(|sum, n| sum + n)
    }
}

fn follow<'a>(line: &'a Value, path: &str) -> Vec<&'a Value> {
    let step = |value: &'a Value, key: &str| match (value, key) {
        (Value::Array(items), "*") => items.iter().collect(),
        (Value::Object(fields), "*") => fields.values().collect(),
        _ => Vec::from_iter(value.get(key)),
    };
    path.split('.').fold(vec![line], |found, key| {
        found.into_iter().flat_map(|value| step(value, key)).filter(|v| !v.is_null()).collect()
    })
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
