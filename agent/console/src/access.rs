//! Who may use the console.
//!
//! A link passes through a terminal, a browser's arguments and its history, so it works only once: the page trades it
//! for this process's key. The page sends that in a header, never in a cookie, which every port of this host would get.

use std::sync::{Mutex, MutexGuard};

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::{HeaderMap, HeaderName, Method, StatusCode};
use holdfast_plumbing::lock;
use holdfast_protocol::{Digest, Token};
use holdfast_session::home::Home;

use crate::failure::{Failure, Result};
use crate::link_requests::{self, LinkRequests};

pub struct Access {
    port: u16,
    key: Token,
    /// The code of the newest link, until it is used.
    code: Mutex<Option<Digest>>,
    /// `None` if the console has a terminal, and once it has stopped.
    requests: Mutex<Option<LinkRequests>>,
}

/// The code is in the fragment, which browsers send to nobody.
fn link(port: u16, code: &Token) -> String {
    format!("http://127.0.0.1:{port}/#{}", code.reveal())
}

/// A new link to a console that this user runs with no terminal. Its previous link stops working.
pub fn request_link(home: &Home, port: Option<u16>) -> anyhow::Result<String> {
    let code = Token::random();
    Ok(link(link_requests::leave(home, port, code.digest())?, &code))
}

/// Empty unless the header is there exactly once.
fn header(headers: &HeaderMap, name: HeaderName) -> &str {
    match headers.get_all(name).iter().collect::<Vec<_>>()[..] {
        [only] => only.to_str().unwrap_or_default(),
        _ => "",
    }
}

/// Secrets are compared by their digests, so that timing says nothing of them.
fn bearer(headers: &HeaderMap) -> Digest {
    Token::new(header(headers, AUTHORIZATION).strip_prefix("Bearer ").unwrap_or_default()).digest()
}

impl Access {
    pub(crate) fn new(port: u16, requests: Option<LinkRequests>) -> Self {
        Self { port, key: Token::random(), code: Mutex::default(), requests: Mutex::new(requests) }
    }

    /// The previous link stops working.
    pub fn new_link(&self) -> String {
        let code = Token::random();
        *self.newest_code() = Some(code.digest());
        link(self.port, &code)
    }

    fn newest_code(&self) -> MutexGuard<'_, Option<Digest>> {
        let mut code = lock(&self.code);
        *code = lock(&self.requests).as_ref().and_then(LinkRequests::take).or(*code);
        code
    }

    pub(crate) fn stop_taking_requests(&self) {
        *lock(&self.requests) = None;
    }

    /// Refuses another site's name that resolves to this machine, and requests that another site's page makes.
    pub(crate) fn check_origin(&self, method: &Method, headers: &HeaderMap) -> Result<()> {
        let host = header(headers, HOST);
        if !["127.0.0.1", "localhost"].iter().any(|name| host == format!("{name}:{}", self.port)) {
            return Err(Failure::new(
                StatusCode::FORBIDDEN,
                format!("the console answers only at http://127.0.0.1:{}", self.port),
            ));
        }
        let is_navigation = method == Method::GET && !headers.contains_key(ORIGIN);
        if !is_navigation && header(headers, ORIGIN).strip_prefix("http://") != Some(host) {
            return Err(Failure::new(StatusCode::FORBIDDEN, "the console answers only its own page"));
        }
        Ok(())
    }

    /// Trades the newest link's code for the key.
    pub(crate) fn sign_in(&self, headers: &HeaderMap) -> Result<&Token> {
        match self.newest_code().take_if(|code| *code == bearer(headers)) {
            Some(_) => Ok(&self.key),
            None => Err(Failure::new(StatusCode::UNAUTHORIZED, "this link has been used, or is not the newest")),
        }
    }

    pub(crate) fn check_key(&self, headers: &HeaderMap) -> Result<()> {
        if bearer(headers) == self.key.digest() {
            Ok(())
        } else {
            Err(Failure::new(StatusCode::UNAUTHORIZED, "this browser is not signed in"))
        }
    }
}
