//! The extension: a request in, a page or JSON out, over a trait that lists and calls tools.

mod asked;
mod multipart;
mod pages;
mod problem;
mod request;
mod response;
mod route;
pub mod token;
mod tools;

pub use self::problem::{Problem, without_paths};
pub use self::request::{Request, encoded, pairs};
pub use self::response::Response;
pub use self::route::{BODY_BYTES, answer};
pub use self::tools::{Arguments, Offer, PAGES, Tools};
