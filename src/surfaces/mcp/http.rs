//! MCP over streamable HTTP, on loopback, for whoever holds the bearer token.

use std::convert::Infallible;
use std::sync::Arc;

use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HeaderValue, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::{Server, block_on};
use crate::base::error::Result;

impl Server {
    /// Serves until the process is ended. It keeps no sessions, so a client outlives a restart.
    pub(super) fn serve_http(self, listener: std::net::TcpListener, token: &str) -> Result<()> {
        let port = listener.local_addr()?.port();
        let origins = ["127.0.0.1", "localhost"].map(|it| format!("http://{it}:{port}"));
        let config = StreamableHttpServerConfig::default().with_allowed_origins(origins);
        let config = config.with_legacy_session_mode(false).with_json_response(true);
        let sessions = Arc::new(NeverSessionManager::default());
        let service = StreamableHttpService::new(move || Ok(self.clone()), sessions, config);
        let token: Arc<str> = token.into();
        listener.set_nonblocking(true)?;
        block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            loop {
                let Ok((client, _)) = listener.accept().await else {
                    // It may be out of descriptors, which only the end of other connections frees.
                    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                    continue;
                };
                let (service, token) = (service.clone(), token.clone());
                let answer = hyper::service::service_fn(move |request: Request<Incoming>| {
                    let (service, is_known) = (service.clone(), bears(&request, &token));
                    async move {
                        Ok::<_, Infallible>(match is_known {
                            true => service.handle(request).await,
                            false => unauthorized().map(BodyExt::boxed),
                        })
                    }
                });
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(client), answer));
            }
        })
    }
}

fn bears(request: &Request<Incoming>, token: &str) -> bool {
    let header = request.headers().get(AUTHORIZATION).and_then(|it| it.to_str().ok());
    header.and_then(|it| it.split_once(' ')).is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer") && ocx2_fossil::is_same_secret(given.trim(), token)
    })
}

fn unauthorized() -> Response<Full<hyper::body::Bytes>> {
    let mut response =
        Response::new("Send the token that `ocx2 mcp --port PORT` printed.\n".into());
    *response.status_mut() = StatusCode::UNAUTHORIZED;
    response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    response
}
