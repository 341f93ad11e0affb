//! The extension: a request in, a page or JSON out, over a trait that lists and calls tools.

mod problem;
mod request;
mod response;
mod route;
pub mod token;

use serde_json::Value;

pub use self::problem::Problem;
pub use self::request::{Request, pairs};
pub use self::response::Response;
pub use self::route::answer;

/// Where the pages are, from the hub's top.
pub const PAGES: &str = "/ext/ocx2";

/// A tool that the web offers.
pub struct Offer {
    pub name: &'static str,
    pub writes: bool,
    /// Whether the caller's capabilities are enough to try it.
    pub is_allowed: bool,
}

pub enum Arguments {
    /// From a query or a form: every value is text, and a list is a repeated name.
    Text(Vec<(String, String)>),
    Json(Value),
}

/// The tools, as the caller of one request may use them.
pub trait Tools {
    fn offer(&self, tool: &str) -> Result<Offer, Problem>;
    /// The JSON Schema of a tool's arguments.
    fn schema(&self, tool: &str) -> Value;
    fn call(&self, tool: &str, arguments: Arguments) -> Result<Value, Problem>;
    fn mint(&self) -> Result<token::Mint, Problem>;
}
