//! The middleware that checks requests before a handler sees them, and protects the replies.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::Response;
use holdfast_protocol::Digest;
use holdfast_web::{Exchange, RequestBody};

use crate::access::Access;
use crate::failure::{Failure, Result};

/// Enough for the largest selection, of the longest names.
const MAX_REQUEST_BYTES: usize = 4 << 20;

/// Only the page's own files run, and no string can become markup.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                              connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                              require-trusted-types-for 'script'; trusted-types 'none'";

const SECURITY_HEADERS: [(&str, &str); 4] = [
    ("content-security-policy", CONTENT_POLICY),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

/// A header that the handler has set is kept.
pub async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// For every request. Without the check of the method, axum would pass a HEAD to a GET's handler, and so use up a
/// download.
pub async fn check_origin_and_method(State(access): State<Arc<Access>>, request: Request) -> Result<Request> {
    access.check_origin(request.method(), request.headers())?;
    let allowed = if request.uri().path().starts_with("/api/") { Method::POST } else { Method::GET };
    if request.method() != allowed {
        return Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, "calls are POST, and pages are GET"));
    }
    Ok(request)
}

/// For every call but the one that signs in. The handler gets the body whole, in memory.
pub async fn check_key_and_read_body(
    State(access): State<Arc<Access>>,
    exchange: Exchange,
    request: Request,
) -> Result<Request> {
    access.check_key(request.headers())?;
    admit(&exchange)?;
    let (parts, body) = request.into_parts();
    match RequestBody::new(body, exchange).read_all(MAX_REQUEST_BYTES).await {
        Ok(bytes) => Ok(Request::from_parts(parts, bytes.into())),
        Err(cause) => Err(Failure::bad_request(format!("cannot read the request: {cause}"))),
    }
}

/// The console has one client: whoever is signed in.
pub fn admit(exchange: &Exchange) -> Result<()> {
    if !exchange.admit(Digest::default()) {
        return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the console has too many requests under way"));
    }
    Ok(())
}
