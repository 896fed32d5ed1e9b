//! A repository whose key is open, and the JSON documents that it keeps outside packs.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use holdfast_engine::{Error, Report, Result, Task, Workers};
use holdfast_plumbing::text::read_bytes;
use serde::Deserialize;

use super::id::{Id, hex, id_of};
use super::key::{Key, KeyFile};
use super::store::{CONFIG, Store};

/// For a document or a blob, as it is stored and as it is plain. The tree of a folder of two million files fits.
pub const MAX_BYTES: u64 = 1 << 30;
const MAX_KEY_FILE_BYTES: u64 = 64 << 10;
const DOCUMENTS_UNDER_WAY: usize = 8;

/// An error says what is wrong with the JSON.
pub type Parse<T> = fn(&[u8]) -> std::result::Result<T, String>;

pub struct Files {
    pub store: Store,
    pub key: Key,
}

#[derive(Deserialize)]
struct Config {
    version: u64,
}

impl Files {
    /// `None` if no key file opens with the password.
    pub fn unlock(store: Store, password: &[u8], report: &Report) -> Result<Option<Self>> {
        let Some(key) = find_key(&store, password, report)? else { return Ok(None) };
        let mut sealed = store.read(CONFIG, 0..MAX_KEY_FILE_BYTES)?.unwrap_or_default();
        match key.open(&mut sealed).and_then(|json| serde_json::from_slice(json).ok()) {
            Some(Config { version: 1 | 2 }) => Ok(Some(Self { store, key })),
            Some(Config { version }) => {
                Err(Error::Refused(format!("the restic repository has format {version}, and only 1 and 2 can be read")))
            }
            None => Err(Error::damaged("restic's config", "it does not decrypt")),
        }
    }

    /// Reads and parses several at once, and gives them in order. A document that has gone is `None`.
    pub fn documents<T: Send + 'static>(
        self: &Arc<Self>,
        workers: &Workers,
        folder: &'static str,
        ids: &[Id],
        parse: Parse<T>,
    ) -> impl Iterator<Item = (Id, Result<Option<T>>)> {
        let mut started = ids.iter().map(move |&id| {
            let (files, cpu) = (Arc::clone(self), workers.cpu.clone());
            let read = move || {
                let path = format!("{folder}/{}", hex(id));
                let Some(sealed) = files.store.read(&path, 0..MAX_BYTES)? else { return Ok(None) };
                let parsed = cpu.spawn(move || files.open_document(id, sealed, parse)).wait();
                parsed.map(Some).map_err(|cause| Error::damaged(format!("restic's {path}"), cause))
            };
            (id, workers.io.spawn(read))
        });
        let mut under_way = VecDeque::new();
        std::iter::from_fn(move || {
            under_way.extend(started.by_ref().take(DOCUMENTS_UNDER_WAY - under_way.len()));
            under_way.pop_front().map(|(id, task)| (id, Task::wait(task)))
        })
    }

    fn open_document<T>(&self, id: Id, mut sealed: Vec<u8>, parse: Parse<T>) -> std::result::Result<T, String> {
        if id_of(&sealed) != id {
            return Err("its contents do not match its name".to_owned());
        }
        parse(&unpack(self.key.open(&mut sealed).ok_or("it does not decrypt")?)?)
    }
}

/// The first byte tells plain JSON from format 2's compressed JSON.
fn unpack(plain: &[u8]) -> std::result::Result<Cow<'_, [u8]>, String> {
    match plain {
        [b'{' | b'[', ..] => Ok(plain.into()),
        [2, packed @ ..] => zstd::Decoder::with_buffer(packed)
            .and_then(|decoder| read_bytes(decoder, MAX_BYTES))
            .map(Cow::from)
            .map_err(|error| error.to_string()),
        _ => Err("its encoding is unknown".to_owned()),
    }
}

fn find_key(store: &Store, password: &[u8], report: &Report) -> Result<Option<Key>> {
    let mut has_sound_key = false;
    for id in store.list("keys")? {
        report.check_interrupt()?;
        let path = format!("keys/{}", hex(id));
        let Some(json) = store.read(&path, 0..MAX_KEY_FILE_BYTES)? else { continue };
        let file = KeyFile::parse(&json).map_err(|cause| report.warn(format!("ignoring restic's {path}: {cause}")));
        let Ok(file) = file else { continue };
        match file.unlock(password) {
            Some(key) => return Ok(Some(key)),
            None if id_of(&json) == id => has_sound_key = true,
            None => report.warn(format!("ignoring restic's {path}: its contents do not match its name")),
        }
    }
    let refusal = "it has no usable key of restic's; for a borg repository, use `holdfast import borg`";
    if has_sound_key { Ok(None) } else { Err(Error::Refused(format!("cannot open the repository: {refusal}"))) }
}
