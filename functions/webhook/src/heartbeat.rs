//! A URL that is fetched while all is well, so that a service elsewhere notices when it no longer is.

use holdfast_control::WatchReport;
use holdfast_protocol::api::ChannelTested;

use crate::receiver::Receiver;

pub struct Heartbeat(Receiver);

impl Heartbeat {
    pub const NAME: &str = "heartbeat";

    pub fn new(url: &str) -> Result<Self, String> {
        Receiver::new(Self::NAME, url).map(Self)
    }

    /// A ping that fails joins the report's failures.
    pub fn ping_if_well(&self, report: &mut WatchReport) {
        if report.is_all_well()
            && let Err(cause) = self.0.get()
        {
            report.failures.push(format!("cannot ping the heartbeat: {cause}"));
        }
    }

    pub fn test(&self) -> ChannelTested {
        ChannelTested { channel: Self::NAME.to_owned(), error: self.0.get().err() }
    }
}
