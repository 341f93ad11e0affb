//! Any request is answered without a panic, and none writes without a token. Parts are parted by NUL.

#![no_main]

use ocx2_cgi::{Arguments, Offer, Problem, Request, Tools, token::TokenSigner};
use serde_json::{Value, json};

struct OneWriter;

impl Tools for OneWriter {
    fn offer(&self, tool: &str) -> Result<Offer, Problem> {
        Ok(Offer { writes: tool == "post", is_allowed: true })
    }

    fn schema(&self, _: &str) -> Value {
        json!({"properties": {"text": {"type": "string"}}})
    }

    fn call(&self, tool: &str, arguments: Arguments) -> Result<Value, Problem> {
        assert_ne!(tool, "post");
        Ok(arguments.object.into())
    }

    fn kind_of(&self, _: &str) -> &'static str {
        "ticket"
    }

    fn signer(&self) -> Result<TokenSigner, Problem> {
        Ok(TokenSigner { secret: "unguessed".into(), now: 0 })
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut parts = text.splitn(5, '\0');
    let [method, path, query, kind, body] = [(); 5].map(|()| parts.next().unwrap_or_default());
    let request = Request::parse(|name| {
        Some(
            match name {
                "REQUEST_METHOD" => {
                    if method.is_empty() {
                        "GET"
                    } else {
                        "POST"
                    }
                }
                "PATH_INFO" => path,
                "QUERY_STRING" | "HTTP_ACCEPT" => query,
                "CONTENT_TYPE" => kind,
                _ => "",
            }
            .into(),
        )
    });
    ocx2_cgi::answer(&request.unwrap(), Some(body.as_bytes()), &OneWriter);
});
