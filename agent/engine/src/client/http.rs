//! The transport to a vault's URL. Errors never repeat a signed URL or a token.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use holdfast_protocol::api::{ApiError, ErrorCode, MAX_BODY_BYTES, Signed};
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, RequestBuilder, SendBody};

use super::Transport;
use crate::keys::Token;

/// Longer than API Gateway's own limit, so that its answer comes first.
const STALL: Duration = Duration::from_secs(45);
/// Enough for a pack of the default size at 5 KB/s.
const DEADLINE: Duration = Duration::from_secs(3600);
const CONNECTIONS: usize = 16;
const ERROR_BODY_BYTES: u64 = 16 << 10;

pub struct Http {
    agent: Agent,
    vault_url: String,
    token: Token,
}

impl Http {
    /// Honours the proxy variables, and trusts the platform's certificates.
    pub fn new(vault_url: &str, token: Token) -> Self {
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("holdfast/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(2 * CONNECTIONS)
            .max_idle_connections_per_host(CONNECTIONS)
            .timeout_resolve(Some(STALL))
            .timeout_connect(Some(STALL))
            .timeout_per_read(Some(STALL))
            .timeout_per_write(Some(STALL))
            .timeout_global(Some(DEADLINE));
        Self { agent: config.build().new_agent(), vault_url: vault_url.trim_end_matches('/').to_owned(), token }
    }
}

impl Transport for Http {
    fn call(&self, name: &str, body: &[u8]) -> Result<Vec<u8>, ApiError> {
        let request = self.agent.post(format!("{}/{name}", self.vault_url));
        let request = request.header("authorization", format!("Bearer {}", self.token.reveal()));
        let response =
            request.content_type("application/json").send(body).map_err(|cause| unreached("the vault", cause))?;
        let status = response.status().as_u16();
        let body = read("the vault", response, MAX_BODY_BYTES as u64)?;
        if status == 200 {
            return Ok(body);
        }
        // What is not the control plane's own error comes from a gateway or a proxy on the way.
        Err(serde_json::from_slice(&body).unwrap_or_else(|_| match status {
            408 | 429 | 500.. => ApiError::new(ErrorCode::Unavailable, format!("the vault answered HTTP {status}")),
            403 | 404 => ApiError::new(ErrorCode::NoVault, format!("no vault answers at this URL (HTTP {status})")),
            _ => ApiError::new(ErrorCode::Failed, format!("the vault's URL answered HTTP {status}")),
        }))
    }

    fn put(&self, to: &Signed, parts: &[&[u8]]) -> Result<(), ApiError> {
        let mut request = with_headers(self.agent.put(&to.url), to);
        if !to.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-length")) {
            request = request.header("content-length", parts.iter().map(|part| part.len()).sum::<usize>());
        }
        let mut body = Parts { current: &[], rest: parts.iter() };
        let response = request.send(SendBody::from_reader(&mut body)).map_err(|cause| unreached("storage", cause))?;
        match response.status().as_u16() {
            // 412 follows a PUT whose reply was lost. Ingest compares the checksum.
            200 | 412 => read("storage", response, ERROR_BODY_BYTES).map(drop),
            _ => Err(refusal(response)),
        }
    }

    fn get(&self, from: &Signed, range: Range<u64>) -> Result<Vec<u8>, ApiError> {
        let request = with_headers(self.agent.get(&from.url), from);
        let request = request.header("range", format!("bytes={}-{}", range.start, range.end.saturating_sub(1)));
        let response = request.call().map_err(|cause| unreached("storage", cause))?;
        match response.status().as_u16() {
            206 => read("storage", response, range.end - range.start),
            416 => Ok(Vec::new()),
            _ => Err(refusal(response)),
        }
    }
}

fn with_headers<B>(request: RequestBuilder<B>, signed: &Signed) -> RequestBuilder<B> {
    signed.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
}

/// Reads to the end, which frees the connection for the next request.
fn read(peer: &str, response: Response<Body>, limit: u64) -> Result<Vec<u8>, ApiError> {
    let mut bytes = Vec::with_capacity(response.body().content_length().unwrap_or(0).min(limit) as usize);
    let mut body = response.into_body().into_reader().take(limit + 1);
    body.read_to_end(&mut bytes).map_err(|cause| unreached(peer, cause.into()))?;
    if bytes.len() as u64 > limit {
        return Err(ApiError::new(ErrorCode::Failed, format!("{peer} sent more than was asked for")));
    }
    Ok(bytes)
}

fn unreached(peer: &str, cause: ureq::Error) -> ApiError {
    use ureq::Error::{BadUri, Http, Io, RequireHttpsOnly, Rustls, Tls};
    let code = match &cause {
        BadUri(_) | Http(_) | RequireHttpsOnly(_) => {
            return ApiError::new(ErrorCode::Failed, format!("the URL or token for {peer} is malformed"));
        }
        Tls(_) | Rustls(_) => ErrorCode::Failed,
        Io(io)
            if matches!(
                io.get_ref().and_then(|inner| inner.downcast_ref()),
                Some(rustls::Error::InvalidCertificate(_))
            ) =>
        {
            ErrorCode::Failed
        }
        _ => ErrorCode::Unavailable,
    };
    ApiError::new(code, format!("cannot reach {peer}: {cause}"))
}

/// S3's error bodies can repeat the signature, so only their code is passed on.
fn refusal(response: Response<Body>) -> ApiError {
    let status = response.status().as_u16();
    let body = read("storage", response, ERROR_BODY_BYTES).unwrap_or_default();
    let body = String::from_utf8_lossy(&body);
    let reason = body.split_once("<Code>").map_or("", |(_, rest)| rest);
    let reason: String = reason.chars().take_while(char::is_ascii_alphanumeric).take(64).collect();
    let code = match (status, reason.as_str()) {
        (404, _) => ErrorCode::NotFound,
        (408 | 409 | 429 | 500.., _) | (400, "RequestTimeout" | "BadDigest" | "IncompleteBody") => {
            ErrorCode::Unavailable
        }
        (400 | 403, _) if body.to_ascii_lowercase().contains("expired") => ErrorCode::Unavailable,
        _ => ErrorCode::Failed,
    };
    ApiError::new(code, format!("storage answered HTTP {status} {reason}").trim_end())
}

/// Slices read as one.
struct Parts<'a> {
    current: &'a [u8],
    rest: std::slice::Iter<'a, &'a [u8]>,
}

impl Read for Parts<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.current.is_empty() {
            self.current = self.rest.find(|part| !part.is_empty()).map_or(&[], |part| part);
        }
        self.current.read(buffer)
    }
}
