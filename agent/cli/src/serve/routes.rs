//! What each path leads to.

use std::io::ErrorKind;

use holdfast_control::{Caller, METRICS, content_type, metrics};
use holdfast_protocol::api::{self, ApiError, ErrorCode, MAX_BODY_BYTES};
use hyper::Method;
use hyper::header::{ALLOW, AUTHORIZATION, HeaderValue, WWW_AUTHENTICATE};

use super::site::Site;
use super::{permit, transfers};
use crate::web::{self, Content, Request, Response};

const DOCUMENT: &str = "/v1/openapi.json";

/// Paths are told apart by their ends, since a pin or a proxy's prefix may come before.
pub fn answer(site: &Site, mut request: Request) -> Response {
    let path = request.uri().path().to_owned();
    if let Some((_, signed)) = path.rsplit_once(permit::PREFIX) {
        return match site.plane() {
            Ok(Some(plane)) => transfers::answer(site, &plane.relay, signed, request),
            _ => refusal(&ApiError::new(ErrorCode::Unavailable, "the server has no vault open")),
        };
    }
    if path.ends_with(DOCUMENT) {
        let document = || json(200, holdfast_control::openapi().to_string().into());
        return if request.method() == Method::GET { document() } else { only("GET") };
    }
    let Some((_, vault, name)) = api::split_url(&path) else {
        let message = format!("calls are at /v1/vaults/<vault id>/<name>, and {DOCUMENT} describes them");
        return refusal(&ApiError::new(ErrorCode::NotFound, message));
    };
    let (method, shown) = if name == METRICS { (Method::GET, "GET") } else { (Method::POST, "POST") };
    if request.method() != method {
        return only(shown);
    }
    let body = request.body_mut().read_all(MAX_BODY_BYTES).map_err(|cause| match cause.kind() {
        ErrorKind::FileTooLarge => ApiError::new(ErrorCode::TooLarge, cause.to_string()),
        _ => ApiError::new(ErrorCode::BadRequest, "the request's body did not all arrive"),
    });
    let caller = Caller::of(request.headers().get(AUTHORIZATION).and_then(|header| header.to_str().ok()));
    let call = |name: &str, body: &[u8]| site.call(vault, name, caller, body);
    match body.and_then(|body| if name == METRICS { metrics(call) } else { call(name, &body) }) {
        Ok(reply) => web::reply(200, content_type(shown, 200), Content::Whole(reply)),
        Err(error) => {
            // A message about a caller's mistake may quote the request, so only the server's own troubles are logged.
            if matches!(error.code, ErrorCode::Failed | ErrorCode::Unavailable | ErrorCode::Damaged) {
                site.log_error(format!("{name:.30} in vault {vault}: {error}"));
            }
            refusal(&error)
        }
    }
}

fn json(status: u16, body: Vec<u8>) -> Response {
    web::reply(status, "application/json", Content::Whole(body))
}

fn refusal(error: &ApiError) -> Response {
    let mut response = json(error.code.http_status(), serde_json::json!(error).to_string().into());
    if error.code == ErrorCode::Unauthorized {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

fn only(method: &'static str) -> Response {
    let error = ApiError::new(ErrorCode::BadRequest, format!("this path takes only {method}"));
    let mut response = json(405, serde_json::json!(error).to_string().into());
    response.headers_mut().insert(ALLOW, HeaderValue::from_static(method));
    response
}
