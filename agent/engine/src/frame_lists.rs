//! Reads the segments of frame lists side by side. That takes no key.

use holdfast_protocol::FrameSet;
use holdfast_protocol::api::ReadSegment;
use holdfast_protocol::list::SegmentRef;

use crate::{Client, Result, Workers};

const SEGMENTS_UNDER_WAY: usize = 32;

/// Shows `visit` each segment's position and its frames, in order.
pub(crate) fn read_each(
    client: &Client,
    workers: &Workers,
    segments: &[SegmentRef],
    visit: &mut dyn FnMut(usize, Result<FrameSet>) -> Result<()>,
) -> Result<()> {
    for (number, batch) in segments.chunks(SEGMENTS_UNDER_WAY).enumerate() {
        client.report.check_interrupt()?;
        let start = |&segment: &SegmentRef| {
            let client = client.clone();
            workers.io.spawn(move || client.call(&ReadSegment { segment }))
        };
        for (position, task) in (number * SEGMENTS_UNDER_WAY..).zip(Vec::from_iter(batch.iter().map(start))) {
            visit(position, task.wait())?;
        }
    }
    Ok(())
}
