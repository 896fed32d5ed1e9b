//! Listings. They go by version, so that a delete marker hides nothing.

use std::cmp::Reverse;

use aws_sdk_s3::operation::list_object_versions::ListObjectVersionsOutput;
use aws_sdk_s3::primitives::DateTime;
use aws_sdk_s3::types::EncodingType;
use holdfast_control::ports::{ListedVersion, Page, PortError, Result};
use holdfast_protocol::VaultId;

use super::encoding::{timestamp, version_of};
use super::{Bucket, Kind};
use crate::error::failure;

/// One page of the versions below `root` whose paths start with `prefix`, each path's newest first. A cursor is
/// S3's key marker and version marker, with a line break between them.
pub fn versions(bucket: &Bucket, root: &str, prefix: &str, after: Option<&str>) -> Result<Page<ListedVersion, String>> {
    if bucket.kind == Kind::Plain {
        return plain_page(bucket, root, prefix, None, after).map(|(page, _)| page);
    }
    let (page, next) = versions_page(bucket, &format!("{root}{prefix}"), None, after)?;
    let describe = |key: Option<String>, version, length: Option<i64>, written: Option<DateTime>| {
        let path = decode(&key.unwrap_or_default()).strip_prefix(root).map(str::to_owned);
        let (Some(path), Some(written)) = (path, written.map(timestamp)) else {
            return Err(PortError::Failed(format!("cannot {}: the reply is malformed", bucket.action("list", root))));
        };
        Ok(ListedVersion { path, version: version_of(version), length: length.map(i64::unsigned_abs), written })
    };
    let mut items = Vec::new();
    for object in page.versions.into_iter().flatten() {
        let stored = describe(object.key, object.version_id, Some(object.size.unwrap_or(0)), object.last_modified)?;
        items.push((object.is_latest == Some(true), stored));
    }
    for marker in page.delete_markers.into_iter().flatten() {
        let stored = describe(marker.key, marker.version_id, None, marker.last_modified)?;
        items.push((marker.is_latest == Some(true), stored));
    }
    // The SDK lists versions and delete markers apart. Times are whole seconds, so the sort must be stable.
    items.sort_by_cached_key(|(latest, stored)| (stored.path.clone(), !latest, Reverse(stored.written)));
    Ok(Page { items: items.into_iter().map(|(_, stored)| stored).collect(), next })
}

/// A key marker with no version marker. In a bucket without versions, the line break tells it from the store's tokens.
pub fn cursor_after(key: &str) -> String {
    format!("{key}\n")
}

/// The vaults that have a folder directly below `prefix`.
pub fn vaults_below(bucket: &Bucket, prefix: &str) -> Result<Vec<VaultId>> {
    let mut vaults = Vec::new();
    let mut after = None;
    loop {
        let (folders, next) = folders(bucket, prefix, after.as_deref())?;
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

fn folders(bucket: &Bucket, prefix: &str, after: Option<&str>) -> Result<(Vec<String>, Option<String>)> {
    if bucket.kind == Kind::Plain {
        return plain_page(bucket, prefix, "", Some("/"), after).map(|(page, folders)| (folders, page.next));
    }
    let (page, next) = versions_page(bucket, prefix, Some("/"), after)?;
    Ok((page.common_prefixes().iter().filter_map(|folder| folder.prefix()).map(decode).collect(), next))
}

fn versions_page(
    bucket: &Bucket,
    prefix: &str,
    delimiter: Option<&str>,
    after: Option<&str>,
) -> Result<(ListObjectVersionsOutput, Option<String>)> {
    let (key, version) = after.and_then(|cursor| cursor.rsplit_once('\n')).unzip();
    // Encoded, a stray key with a control character cannot make the whole reply unreadable.
    let request = (bucket.client.list_object_versions().bucket(&bucket.name).prefix(prefix))
        .encoding_type(EncodingType::Url)
        .set_delimiter(delimiter.map(str::to_owned))
        .set_key_marker(key.map(str::to_owned))
        .set_version_id_marker(version.filter(|id| !id.is_empty()).map(str::to_owned));
    let action = bucket.action("list", prefix);
    let page = bucket.aws.block_on(request.send()).map_err(|error| failure(&action, &error))?;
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

/// A page of a bucket without versions: the objects below `root`, and with a delimiter the folders.
fn plain_page(
    bucket: &Bucket,
    root: &str,
    prefix: &str,
    delimiter: Option<&str>,
    after: Option<&str>,
) -> Result<(Page<ListedVersion, String>, Vec<String>)> {
    let key = after.and_then(|cursor| cursor.strip_suffix('\n'));
    let request = (bucket.client.list_objects_v2().bucket(&bucket.name).prefix(format!("{root}{prefix}")))
        .set_delimiter(delimiter.map(str::to_owned))
        .set_start_after(key.map(str::to_owned))
        .set_continuation_token(after.filter(|_| key.is_none()).map(str::to_owned));
    let action = bucket.action("list", root);
    let page = bucket.aws.block_on(request.send()).map_err(|error| failure(&action, &error))?;
    let malformed = || PortError::Failed(format!("cannot {action}: the reply is malformed"));
    let stored = |object: &aws_sdk_s3::types::Object| {
        let path = object.key()?.strip_prefix(root)?.to_owned();
        let written = timestamp(object.last_modified?);
        Some(ListedVersion { path, version: version_of(None), length: Some(object.size?.unsigned_abs()), written })
    };
    let items = page.contents().iter().map(stored).collect::<Option<_>>().ok_or_else(malformed)?;
    let next = match (page.is_truncated, page.next_continuation_token()) {
        (Some(false), _) => None,
        (_, Some(next)) if Some(next) != after => Some(next.to_owned()),
        _ => return Err(malformed()),
    };
    let folders = page.common_prefixes().iter().filter_map(|folder| folder.prefix.clone()).collect();
    Ok((Page { items, next }, folders))
}

/// S3 encodes a key as a web form encodes a value: with percent signs, and `+` for a space.
fn decode(key: &str) -> String {
    percent_encoding::percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned()
}
