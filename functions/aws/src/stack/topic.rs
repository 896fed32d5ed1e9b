//! Alerts as messages to an SNS topic.

use aws_sdk_sns::Client;
use holdfast_control::ports::PortError;
use holdfast_control::{Channel, Notice};

use crate::Aws;
use crate::error::failure;

/// Publishes alerts to an SNS topic.
pub struct Topic {
    aws: Aws,
    client: Client,
    arn: String,
    /// Whether the stack has subscribed an address to it.
    has_address: bool,
}

impl Topic {
    pub fn new(aws: &Aws, arn: String, has_address: bool) -> Self {
        Self { aws: aws.clone(), client: Client::new(&aws.config), arn, has_address }
    }
}

impl Channel for Topic {
    fn name(&self) -> &str {
        "topic"
    }

    fn reaches_people(&self) -> bool {
        self.has_address
    }

    fn send(&self, notice: &Notice) -> Result<(), String> {
        let request = self.client.publish().topic_arn(&self.arn).subject(notice.subject()).message(notice.text());
        let sent = self.aws.block_on(request.send()).map_err(|error| failure("publish", &error));
        sent.map(drop).map_err(|error: PortError| error.to_string())
    }
}
