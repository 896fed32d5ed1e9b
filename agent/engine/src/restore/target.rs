//! The folder that is restored into. Everything below it is reached by handle, never through a symlink, so nothing
//! outside it can be touched.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use holdfast_protocol::Digest;

use crate::platform::Dir;
use crate::tree::{Kind, TreePath};

const MAX_DEPTH: usize = 8192;

pub(super) struct Target {
    pub root: Arc<Dir>,
    /// The snapshot's path that `root` stands for.
    base: TreePath,
}

impl Target {
    pub fn create(path: &Path, base: TreePath) -> io::Result<Self> {
        std::fs::create_dir_all(path)?;
        Ok(Self { root: Arc::new(Dir::open(path)?), base })
    }

    pub fn descent(&self) -> Descent {
        Descent { root: Arc::clone(&self.root), base: self.base.clone(), open: Vec::new() }
    }
}

/// The open folders down to the last one asked for. The next is usually close by.
pub(super) struct Descent {
    root: Arc<Dir>,
    base: TreePath,
    open: Vec<(Vec<u8>, Dir)>,
}

impl Descent {
    /// Opens a folder that has been made.
    pub fn folder(&mut self, path: &TreePath) -> io::Result<&Dir> {
        self.go(path, Dir::open_folder)
    }

    /// Opens a folder, making it and those above it if need be.
    pub fn make_folder(&mut self, path: &TreePath) -> io::Result<&Dir> {
        self.go(path, |parent, name| {
            match parent.create(name, &Kind::Folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => match parent.stat(name)? {
                    stat if stat.kind == Kind::Folder => parent.unlock_folder(name, stat.mode)?,
                    _ => parent.remove(name).and_then(|()| parent.create(name, &Kind::Folder))?,
                },
                made => made?,
            }
            parent.open_folder(name)
        })
    }

    fn go(&mut self, path: &TreePath, open: impl Fn(&Dir, &[u8]) -> io::Result<Dir>) -> io::Result<&Dir> {
        let mut depth = 0;
        for name in path.names_below(&self.base) {
            if depth == MAX_DEPTH {
                return Err(io::Error::other(format!("it is more than {MAX_DEPTH} folders deep")));
            }
            if self.open.get(depth).is_none_or(|(open, _)| open != name) {
                self.open.truncate(depth);
                let dir = open(self.last(), name)?;
                self.open.push((name.to_vec(), dir));
            }
            depth += 1;
        }
        self.open.truncate(depth);
        Ok(self.last())
    }

    fn last(&self) -> &Dir {
        self.open.last().map_or(&self.root, |(_, dir)| dir)
    }
}

/// Where a file grows until it is whole. A later restore uses the same name, and so clears up after a killed one.
pub(super) fn partial_name(name: &[u8]) -> Vec<u8> {
    format!(".holdfast-{:.16}.part", Digest::of(name).to_string()).into_bytes()
}

/// Runs `create` on the partial name, after removing what an earlier restore left there.
pub(super) fn create_partial<T>(dir: &Dir, name: &[u8], create: impl Fn(&[u8]) -> io::Result<T>) -> io::Result<T> {
    let partial = partial_name(name);
    match create(&partial) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => dir.remove(&partial).and_then(|()| create(&partial)),
        created => created,
    }
}

/// Gives the partial file its name. That replaces anything but a folder that holds something.
pub(super) fn put_in_place(dir: &Dir, name: &[u8]) -> io::Result<()> {
    let partial = partial_name(name);
    let placed = match dir.rename(&partial, name) {
        Err(error) if error.kind() == ErrorKind::IsADirectory => match dir.remove_empty_folder(name) {
            Ok(()) => dir.rename(&partial, name),
            Err(_) => Err(io::Error::other("a folder that is not empty is in its place")),
        },
        renamed => renamed,
    };
    // Renaming one name of a file over another leaves both.
    let _ = dir.remove(&partial);
    placed
}

/// Creates `name` with `create`, replacing what is there only once that has worked.
pub(super) fn replace(dir: &Dir, name: &[u8], create: impl Fn(&[u8]) -> io::Result<()>) -> io::Result<()> {
    match create(name) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            create_partial(dir, name, create).and_then(|()| put_in_place(dir, name))
        }
        created => created,
    }
}
