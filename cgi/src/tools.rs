//! What the extension needs of the program behind it.

use serde_json::{Map, Value};

use crate::problem::Problem;
use crate::token::TokenSigner;

/// Where the pages are, from the hub's top.
pub const PAGES: &str = "/ext/ocx2";

/// A tool that the web offers.
pub struct Offer {
    pub writes: bool,
    /// Whether the caller's capabilities are enough to try it.
    pub is_allowed: bool,
}

#[derive(Default)]
pub struct Arguments {
    /// From a query or a form: every value is text, and a list is a repeated name.
    pub fields: Vec<(String, String)>,
    /// Uploaded files, each with its name.
    pub files: Vec<(String, Vec<u8>)>,
    /// The arguments from a body in JSON. They override the fields.
    pub object: Map<String, Value>,
    /// A hash of one filled-in form. Calls that share it take effect once, and get one answer.
    pub once: Option<String>,
}

/// The tools, as the caller of one request may use them.
pub trait Tools {
    fn offer(&self, tool: &str) -> Result<Offer, Problem>;
    /// The JSON Schema of a tool's arguments.
    fn schema(&self, tool: &str) -> Value;
    fn call(&self, tool: &str, arguments: Arguments) -> Result<Value, Problem>;
    /// `ticket` or `thread`, for a record that a tool has named to the caller.
    fn kind_of(&self, record: &str) -> &'static str;
    fn signer(&self) -> Result<TokenSigner, Problem>;
}
