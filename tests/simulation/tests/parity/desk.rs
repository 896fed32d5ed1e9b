//! A vault whose objects are in a real folder. Its catalog and its clock are in memory.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use holdfast_control::ports::{PortError, Ports};
use holdfast_control::{Control, Options};
use holdfast_engine::{Client, Transport};
use holdfast_local::Folder;
use holdfast_memory::Memory;
use holdfast_protocol::api::{ApiError, ErrorCode, Signed};
use holdfast_simulation::Files;
use holdfast_simulation::rig::{self, Line, VAULT};
use tempfile::TempDir;

#[derive(Clone)]
pub struct Desk {
    pub folder: Folder,
    pub memory: Memory,
    line: Line,
    scratch: Arc<TempDir>,
    /// It decides which uploads are torn, and they are counted.
    tearing: Arc<Mutex<(Rng, u64)>>,
}

impl Desk {
    pub fn new(mut rng: Rng, percent: u8) -> Self {
        let (scratch, memory) = (Arc::new(TempDir::new().unwrap()), Memory::without_locks(rng.u64(..)));
        let root = scratch.path().join("vault");
        let folder = Folder::create(&root, VAULT).unwrap();
        Folder::keep_parity(&root, percent).unwrap();
        let ports = Ports { objects: folder.ports().objects, ..memory.ports() };
        let control = Control::new(ports, Options { min_compaction_bytes: 1, ..Options::default() });
        let line = Line { control, ..Line::owner(&memory, Options::default()) };
        line.create_vault(rig::settings(), 1).unwrap();
        Self { folder, memory, line, scratch, tearing: Arc::new(Mutex::new((rng, 0))) }
    }

    pub fn root(&self) -> PathBuf {
        self.scratch.path().join("vault")
    }

    pub fn client(&self) -> Client {
        rig::client(self.clone())
    }

    pub fn back_up(&self, files: Files) -> holdfast_engine::Result<()> {
        let host = rig::client(Self { line: self.line.as_host(0), ..self.clone() });
        rig::back_up(&host, files, &self.scratch.path().join("cache"), 8).map(drop)
    }

    pub fn take_torn(&self) -> u64 {
        std::mem::take(&mut self.tearing.lock().unwrap().1)
    }
}

impl Transport for Desk {
    fn call(&self, name: &str, body: &[u8]) -> Result<Vec<u8>, ApiError> {
        self.line.call(name, body)
    }

    /// Now and then it is cut off between the object and its sidecar, and the agent tries again.
    fn put(&self, to: &Signed, parts: &[&[u8]]) -> Result<(), ApiError> {
        let (rng, torn) = &mut *self.tearing.lock().unwrap();
        match self.folder.put(to, parts) {
            Ok(()) if rng.u8(..5) == 0 => {
                *torn += 1;
                std::fs::remove_file(self.root().join("parity").join(&to.url)).unwrap();
                Err(ApiError::new(ErrorCode::Unavailable, "it was cut off"))
            }
            Ok(()) | Err(PortError::Conflict) => Ok(()),
            Err(error) => Err(rig::refusal(&error)),
        }
    }

    fn get(&self, from: &Signed, range: Range<u64>) -> Result<Vec<u8>, ApiError> {
        self.folder.get(from, range).map_err(|error| rig::refusal(&error))
    }

    fn pause(&self, _: std::time::Duration) {}
}
