//! Where a repository is, as restic spells it.

use std::ffi::OsStr;
use std::path::PathBuf;

use holdfast_engine::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    Bucket {
        /// With its scheme.
        endpoint: String,
        bucket: String,
        /// Empty, or ending with a slash.
        prefix: String,
    },
}

impl Location {
    /// An error never repeats the text, which may hold a password.
    pub fn parse(text: &OsStr) -> Result<Self> {
        let way_round = match text.to_str().and_then(|text| text.split_once(':')) {
            Some(("local", path)) => return Ok(Self::Folder(path.into())),
            Some(("s3", address)) => return parse_bucket(address),
            Some(("sftp", _)) => "mount it with `sshfs -o ro USER@HOST:PATH FOLDER`, and import FOLDER",
            Some(("rest" | "http" | "https", _)) => {
                "import the folder in which the REST server keeps it, there or through a mount"
            }
            Some(("b2", _)) => {
                "name it as s3:https://s3.REGION.backblazeb2.com/BUCKET/PATH, with an application key in \
                 AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            }
            Some(("rclone" | "azure" | "gs" | "swift", _)) => {
                "mount it with `rclone mount --read-only REMOTE:PATH FOLDER`, and import FOLDER"
            }
            _ => return Ok(Self::Folder(text.into())),
        };
        Err(Error::Refused(format!(
            "only a restic repository in a folder or in S3 can be read. Either {way_round}; or copy it with \
             `restic -r FOLDER init` and `restic -r FOLDER copy --from-repo REPO`, and import FOLDER"
        )))
    }
}

/// The host comes first even after `s3://`, where other tools have the bucket.
fn parse_bucket(address: &str) -> Result<Location> {
    let (scheme, rest) = match address.split_once("://") {
        Some((scheme @ ("http" | "https"), rest)) => (scheme, rest),
        _ => ("https", address.strip_prefix("//").unwrap_or(address)),
    };
    let mut names = rest.split('/').filter(|name| !matches!(*name, "" | "."));
    let is_host = |host: &&str| !host.ends_with(':') && !host.contains('@');
    let (Some(host), Some(bucket)) = (names.next().filter(is_host), names.next()) else {
        return Err(Error::Refused(
            "name a restic repository in S3 as restic does, with the host first: s3:s3.amazonaws.com/BUCKET/PREFIX or \
             s3:http://HOST:PORT/BUCKET/PREFIX"
                .to_owned(),
        ));
    };
    let prefix = names.flat_map(|name| [name, "/"]).collect();
    Ok(Location::Bucket { endpoint: format!("{scheme}://{host}"), bucket: bucket.to_owned(), prefix })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Location> {
        Location::parse(text.as_ref())
    }

    #[test]
    fn every_spelling_of_a_folder_or_a_bucket_is_understood() {
        for (text, folder) in [("/srv/a:b", "/srv/a:b"), ("local:s3:x", "s3:x"), (r"D:\repo", r"D:\repo")] {
            assert_eq!(parse(text).unwrap(), Location::Folder(folder.into()));
        }
        for (text, endpoint, prefix) in [
            ("s3:s3.amazonaws.com/b", "https://s3.amazonaws.com", ""),
            ("s3://s3.amazonaws.com/b/x/y/", "https://s3.amazonaws.com", "x/y/"),
            ("s3:http://localhost:9000/b//x", "http://localhost:9000", "x/"),
            ("s3:https://[::1]:9000/b/", "https://[::1]:9000", ""),
        ] {
            let expected = Location::Bucket { endpoint: endpoint.into(), bucket: "b".into(), prefix: prefix.into() };
            assert_eq!(parse(text).unwrap(), expected);
        }
    }

    #[test]
    fn a_refusal_gives_the_way_round_and_no_password() {
        for (text, advice) in [
            ("rest:https://me:hush@host/", "REST server"),
            ("sftp:me@hush:/repo", "sshfs"),
            ("b2:hush:path", "backblazeb2.com"),
            ("rclone:hush:path", "rclone mount"),
            ("s3:https://me:hush@host/bucket", "host first"),
            ("s3://hush", "host first"),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains(advice) && !message.contains("hush"), "{message}");
        }
    }
}
