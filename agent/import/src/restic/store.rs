//! The folder or the bucket that holds a repository. Nothing here can write to it.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

use holdfast_aws::ForeignBucket;
use holdfast_engine::{Error, Result, platform};

use super::id::{self, Id};
use super::location::Location;

pub const CONFIG: &str = "config";
/// What Unix and Windows say of a bad sector.
const BAD_SECTOR: i32 = if cfg!(windows) { 23 } else { 5 };

pub enum Store {
    Folder(PathBuf),
    Bucket(Box<ForeignBucket>),
}

/// Never [`Error::Api`], which would blame the vault.
fn of_bucket(cause: impl ToString) -> Error {
    Error::io("read the restic repository", io::Error::other(cause.to_string()))
}

impl Store {
    /// Makes sure that there is a repository, so that nobody types a password for a wrong path.
    pub fn open(location: &Location, aws_profile: Option<&str>) -> Result<Self> {
        let (store, shown) = match location {
            Location::Folder(path) => (Self::Folder(path.clone()), path.display().to_string()),
            Location::Bucket { endpoint, bucket, prefix } => {
                let opened = ForeignBucket::open(endpoint, bucket, prefix, aws_profile).map_err(of_bucket)?;
                (Self::Bucket(Box::new(opened)), format!("s3:{endpoint}/{bucket}/{prefix}"))
            }
        };
        match store.read(CONFIG, 0..1)? {
            Some(_) => Ok(store),
            None => Err(Error::Refused(format!("there is no restic repository at {shown}: it has no `{CONFIG}`"))),
        }
    }

    /// The files in one of the repository's folders, sorted.
    pub(super) fn list(&self, folder: &str) -> Result<Vec<Id>> {
        let names = match self {
            Self::Bucket(bucket) => bucket.list(folder).map_err(of_bucket)?,
            Self::Folder(top) => match list_folder(&top.join(folder)) {
                // A copy of a bucket has no empty folders, but a disk that was unplugged has no config either.
                Err(error) if error.kind() == ErrorKind::NotFound && top.join(CONFIG).exists() => Vec::new(),
                listed => listed.map_err(|cause| Error::io(format!("list {}", top.join(folder).display()), cause))?,
            },
        };
        let mut ids = Vec::from_iter(names.iter().filter_map(|name| id::parse(name)));
        ids.sort_unstable();
        Ok(ids)
    }

    /// `None` if there is no such file. Past its end, the result is short.
    pub(super) fn read(&self, path: &str, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        let path = match self {
            Self::Bucket(bucket) => return bucket.read(path, range).map_err(of_bucket),
            Self::Folder(top) => top.join(path),
        };
        match read_file(&path, range) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) if error.raw_os_error() == Some(BAD_SECTOR) => Err(Error::damaged(path.display(), error)),
            Err(error) => Err(Error::io(format!("read {}", path.display()), error)),
        }
    }
}

fn list_folder(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

fn read_file(path: &Path, range: Range<u64>) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let length = range.end.min(file.metadata()?.len()).saturating_sub(range.start);
    platform::read_up_to_at(&file, range.start, length as usize)
}
