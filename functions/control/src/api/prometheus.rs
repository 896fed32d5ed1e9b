//! The metrics for Prometheus, which are made from the replies to `status`.

use holdfast_protocol::api::{ApiError, Call, ErrorCode, GetStatus, MAX_BODY_BYTES};
use holdfast_protocol::fleet::Fleet;

use crate::base::error::{Result, failed};

/// What follows a vault's URL in the GET of its metrics.
pub const METRICS: &str = "metrics";

/// The Prometheus text, given a way to make calls as whoever asks for it.
pub fn metrics(call: impl Fn(&str, &[u8]) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let fleet = Fleet::gather(|status| {
        let page = call(GetStatus::NAME, serde_json::json!(status).to_string().as_bytes())?;
        serde_json::from_slice(&page).map_err(|error| failed(error.to_string()))
    })?;
    let mut text = fleet.prometheus();
    if text.len() > MAX_BODY_BYTES {
        text = fleet.brief_prometheus();
    }
    if text.len() > MAX_BODY_BYTES {
        let advice = "the metrics are too long for one reply; use `holdfast status --prometheus`";
        return Err(ApiError::new(ErrorCode::TooLarge, advice));
    }
    Ok(text.into_bytes())
}

/// The type of a reply from [`crate::Control::http`]. The only GET that can succeed is that of the metrics.
pub fn content_type(method: &str, status: u16) -> &'static str {
    if (method, status) == ("GET", 200) { "text/plain; version=0.0.4; charset=utf-8" } else { "application/json" }
}
