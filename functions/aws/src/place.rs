//! An `s3://` address.

use std::fmt;

use holdfast_protocol::VaultId;

use crate::FindError;
use crate::bucket::VAULTS;

#[derive(Clone)]
pub struct BucketPlace {
    pub(crate) bucket: String,
    /// It is empty, or ends with a slash.
    pub(crate) prefix: String,
}

impl BucketPlace {
    pub fn parse(url: &str) -> Result<Self, FindError> {
        let no_vault = || FindError::NoVault(url.to_owned());
        let (_, place) =
            url.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("s3")).ok_or_else(no_vault)?;
        let place = format!("{}/", place.trim_end_matches('/'));
        let (bucket, prefix) = place.split_once('/').filter(|(name, _)| !name.is_empty()).ok_or_else(no_vault)?;
        // Messages repeat the address.
        if bucket.contains(['@', ':']) {
            let rule = "give s3://BUCKET/PREFIX, with the store's address in AWS_ENDPOINT_URL and the key in \
                        AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
            return Err(FindError::Failed(rule.to_owned()));
        }
        Ok(Self { bucket: bucket.to_owned(), prefix: prefix.to_owned() })
    }

    /// Whether this is where a stack or a server keeps its vaults, or one of them.
    pub fn is_served(&self) -> bool {
        let is_vault = |rest: &str| rest.split('/').next().is_some_and(|id| id.parse::<VaultId>().is_ok());
        self.prefix.strip_prefix(VAULTS).is_some_and(|rest| rest.is_empty() || is_vault(rest))
    }
}

/// All spellings of one place give the same text.
impl fmt::Display for BucketPlace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(format!("s3://{}/{}", self.bucket, self.prefix).trim_end_matches('/'))
    }
}
