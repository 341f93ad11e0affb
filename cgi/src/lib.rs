//! The extension: a request in, a page or JSON out, over a trait that lists and calls tools.

mod pages;
mod problem;
mod request;
mod response;
mod route;
pub mod token;

use serde_json::{Map, Value};

pub use self::problem::{Problem, without_paths};
pub use self::request::{Request, encoded, pairs};
pub use self::response::Response;
pub use self::route::{BODY_BYTES, answer};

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
    /// From a body in JSON, which has the last word.
    pub object: Map<String, Value>,
}

/// The tools, as the caller of one request may use them.
pub trait Tools {
    fn offer(&self, tool: &str) -> Result<Offer, Problem>;
    /// The JSON Schema of a tool's arguments.
    fn schema(&self, tool: &str) -> Value;
    fn call(&self, tool: &str, arguments: Arguments) -> Result<Value, Problem>;
    /// `ticket` or `thread`, for a record that a tool has named to the caller.
    fn kind_of(&self, record: &str) -> &'static str;
    fn signer(&self) -> Result<token::TokenSigner, Problem>;
}
