//! The runtime and the settings that all clients share.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::stalled_stream_protection::StalledStreamProtectionConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{ConfigLoader, SdkConfig};
use aws_sdk_s3::config::{ProvideCredentials, RequestChecksumCalculation, ResponseChecksumValidation};
use aws_types::service_config::ServiceConfigKey;
use tokio::runtime::{Builder, Runtime};

use crate::FindError;
use crate::connector::Connector;
use crate::error::causes;

const ATTEMPTS: u32 = 5;
/// Two tries fit into the 29 seconds that API Gateway allows.
pub(crate) const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn timeouts(attempt: Duration) -> TimeoutConfig {
    let timeouts = TimeoutConfig::builder().connect_timeout(attempt.min(ATTEMPT_TIMEOUT) / 2);
    timeouts.operation_attempt_timeout(attempt).operation_timeout(attempt * 5 / 2).build()
}

/// A region and credentials, found the way that the AWS CLI finds them.
#[derive(Clone)]
pub struct Aws {
    runtime: &'static Runtime,
    pub(crate) config: Arc<SdkConfig>,
}

fn runtime() -> Result<&'static Runtime, FindError> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let runtime = RUNTIME.get_or_init(|| Builder::new_multi_thread().worker_threads(2).enable_all().build());
    runtime.as_ref().map_err(|cause| FindError::Failed(format!("cannot start threads: {cause}")))
}

impl Aws {
    pub fn load() -> Result<Self, FindError> {
        Self::load_with(|loader| loader)
    }

    pub(crate) fn load_with(adjust: impl FnOnce(ConfigLoader) -> ConfigLoader) -> Result<Self, FindError> {
        let retries =
            RetryConfig::standard().with_max_attempts(ATTEMPTS).with_initial_backoff(Duration::from_millis(100));
        let loader = aws_config::from_env()
            .http_client(Connector::new())
            // The connector has its own limit on a body that stands still.
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .retry_config(retries)
            .timeout_config(timeouts(ATTEMPT_TIMEOUT));
        Self::with_config(runtime()?.block_on(adjust(loader).load()))
    }

    pub(crate) fn with_config(config: SdkConfig) -> Result<Self, FindError> {
        config.region().ok_or(FindError::NoRegion)?;
        Ok(Self { runtime: runtime()?, config: Arc::new(config) })
    }

    /// Like [`Self::load`], and makes sure of the credentials, whose absence the first call would explain badly.
    pub(crate) fn sign_in() -> Result<Self, FindError> {
        Self::load()?.with_credentials()
    }

    pub(crate) fn with_credentials(self) -> Result<Self, FindError> {
        let provider = self.config.credentials_provider().ok_or(FindError::NoCredentials("none are set".to_owned()))?;
        self.block_on(provider.provide_credentials()).map_err(|error| FindError::NoCredentials(causes(&error)))?;
        Ok(self)
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    pub(crate) fn region(&self) -> String {
        self.config.region().map(ToString::to_string).unwrap_or_default()
    }

    /// The endpoint that the user has set for a service, or for all of them.
    pub(crate) fn own_endpoint(&self, service_id: &str) -> Option<String> {
        let key = ServiceConfigKey::builder().service_id(service_id).env("AWS_ENDPOINT_URL").profile("endpoint_url");
        let for_service = key.build().ok().and_then(|key| self.config.service_config()?.load_config(key));
        for_service.or_else(|| self.config.endpoint_url().map(str::to_owned))
    }

    pub fn s3(&self) -> aws_sdk_s3::Client {
        self.s3_at(self.own_endpoint("S3"))
    }

    /// Emulators and self-hosted stores have no host name for each bucket, so an endpoint implies path-style URLs.
    pub(crate) fn s3_at(&self, endpoint: Option<String>) -> aws_sdk_s3::Client {
        // Writes bring their own checksums, and a reader must get damaged bytes in order to save the sound frames.
        let mut config = aws_sdk_s3::config::Builder::from(&*self.config)
            .force_path_style(endpoint.is_some())
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        config.set_endpoint_url(endpoint);
        aws_sdk_s3::Client::from_conf(config.build())
    }
}
