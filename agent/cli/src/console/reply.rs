//! What all replies have in common.

use anyhow::Result;
use hyper::header::HeaderValue;
use serde_json::{Value, json};

use crate::web::{self, Content, Response};

/// Only the page's own files run, and no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

const GUARDS: [(&str, &str); 4] = [
    ("content-security-policy", POLICY),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

/// An error that is the request's fault, with its HTTP status. Any other is the vault's.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct Refusal(u16, String);

pub fn refusal(status: u16, message: impl Into<String>) -> anyhow::Error {
    Refusal(status, message.into()).into()
}

pub fn json(value: Value) -> Result<Response> {
    Ok(web::reply(200, "application/json", Content::Whole(serde_json::to_vec(&value)?)))
}

pub fn failure(error: anyhow::Error) -> Response {
    let status = error.downcast_ref().map_or(502, |Refusal(status, _)| *status);
    web::reply(status, "application/json", Content::Whole(json!({"message": format!("{error:#}")}).to_string().into()))
}

pub fn guarded(mut response: Response) -> Response {
    for (name, value) in GUARDS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
