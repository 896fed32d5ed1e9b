//! Starting a checkpoint, and waiting until the vault has taken it in.

use std::time::Duration;

use holdfast_protocol::api::{ApiError, Call, ErrorCode, Progress};

use crate::{Client, Result};

const FIRST_POLL: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(2);
/// A commit may have to extend the lock of every pack that the snapshot needs.
const INGEST_DEADLINE: Duration = Duration::from_secs(2 * 3600);

impl Client {
    pub(crate) fn ingest(
        &self,
        checkpoint: &impl Call<Reply = Progress>,
        poll: &impl Call<Reply = Progress>,
        commits: bool,
    ) -> Result<Progress> {
        let mut progress = self.call(checkpoint)?;
        let (mut delay, mut waited) = (FIRST_POLL, Duration::ZERO);
        loop {
            match progress {
                Progress::Failed(error) => return Err(error.into()),
                Progress::Committed { .. } => return Ok(progress),
                Progress::Accepted if !commits => return Ok(progress),
                _ if waited >= INGEST_DEADLINE => {
                    let message = "the vault has not taken in the upload after 2 hours; see the ingest workflow's logs";
                    return Err(ApiError::new(ErrorCode::Failed, message).into());
                }
                Progress::Running | Progress::Accepted => self.pause(delay)?,
            }
            (waited, delay) = (waited + delay, delay.mul_f32(1.5).min(LONGEST_POLL));
            progress = self.call(poll)?;
        }
    }
}
