//! Listings. They go by version, so that a delete marker hides nothing.

use std::cmp::Reverse;

use aws_sdk_s3::operation::list_object_versions::ListObjectVersionsOutput;
use aws_sdk_s3::types::EncodingType;
use holdfast_control::ports::{Page, PortError, Result, Stored};
use holdfast_protocol::VaultId;

use super::request::{timestamp, version_of};
use super::{Bucket, Kind};
use crate::error::failure;

impl Bucket {
    /// A cursor is S3's key marker and version marker, with a line break between them.
    pub(crate) fn versions(&self, root: &str, prefix: &str, after: Option<&str>) -> Result<Page<Stored, String>> {
        if self.kind == Kind::Plain {
            return self.plain_page(root, prefix, None, after).map(|(page, _)| page);
        }
        let (page, next) = self.page(&format!("{root}{prefix}"), None, after)?;
        let versions = page.versions.into_iter().flatten();
        let versions = versions.map(|v| (v.key, v.version_id, Some(v.size.unwrap_or(0)), v.last_modified, v.is_latest));
        let markers = page.delete_markers.into_iter().flatten();
        let markers = markers.map(|m| (m.key, m.version_id, None, m.last_modified, m.is_latest));
        let mut items = Vec::new();
        for (key, version, length, written, latest) in versions.chain(markers) {
            let path = decode(&key.unwrap_or_default()).strip_prefix(root).map(str::to_owned);
            let (Some(path), Some(written)) = (path, written.map(timestamp)) else {
                return Err(PortError::Failed(format!("cannot {}: the reply is malformed", self.action("list", root))));
            };
            let stored = Stored { path, version: version_of(version), length: length.map(i64::unsigned_abs), written };
            items.push((latest == Some(true), stored));
        }
        // The SDK parts versions from markers. Times are whole seconds, so the sort must keep each kind's order.
        items.sort_by_cached_key(|(latest, stored)| (stored.path.clone(), !latest, Reverse(stored.written)));
        Ok(Page { items: items.into_iter().map(|(_, stored)| stored).collect(), next })
    }

    pub(crate) fn vaults_below(&self, prefix: &str) -> Result<Vec<VaultId>> {
        let (mut vaults, mut after) = (Vec::new(), None);
        loop {
            let (folders, next) = self.folders(prefix, after.as_deref())?;
            vaults.extend(folders.into_iter().filter_map(|folder| {
                let vault: VaultId = folder.strip_prefix(prefix)?.strip_suffix('/')?.parse().ok()?;
                (folder == format!("{prefix}{vault}/")).then_some(vault)
            }));
            after = next;
            if after.is_none() {
                vaults.dedup();
                return Ok(vaults);
            }
        }
    }

    fn folders(&self, prefix: &str, after: Option<&str>) -> Result<(Vec<String>, Option<String>)> {
        if self.kind == Kind::Plain {
            return self.plain_page(prefix, "", Some("/"), after).map(|(page, folders)| (folders, page.next));
        }
        let (page, next) = self.page(prefix, Some("/"), after)?;
        Ok((page.common_prefixes().iter().filter_map(|folder| folder.prefix()).map(decode).collect(), next))
    }

    fn page(
        &self,
        prefix: &str,
        delimiter: Option<&str>,
        after: Option<&str>,
    ) -> Result<(ListObjectVersionsOutput, Option<String>)> {
        let (key, version) = after.and_then(|cursor| cursor.rsplit_once('\n')).unzip();
        // Encoded, a stray key with a control character cannot make the whole reply unreadable.
        let request = (self.client.list_object_versions().bucket(&self.name).prefix(prefix))
            .encoding_type(EncodingType::Url)
            .set_delimiter(delimiter.map(str::to_owned))
            .set_key_marker(key.map(str::to_owned))
            .set_version_id_marker(version.filter(|id| !id.is_empty()).map(str::to_owned));
        let action = self.action("list", prefix);
        let page = self.aws.block_on(request.send()).map_err(|error| failure(&action, &error))?;
        let next = match (page.is_truncated, page.next_key_marker()) {
            (Some(false), _) => None,
            (_, Some(key)) => Some(format!("{}\n{}", decode(key), page.next_version_id_marker().unwrap_or_default())),
            _ => return Err(PortError::Failed(format!("cannot {action}: the reply is cut short and has no marker"))),
        };
        if next.is_some() && next.as_deref() == after {
            return Err(PortError::Failed(format!("cannot {action}: the store sends the same page again")));
        }
        Ok((page, next))
    }
}

/// S3 encodes a key as a form does a value.
fn decode(key: &str) -> String {
    percent_encoding::percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned()
}
