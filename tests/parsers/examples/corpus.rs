//! Writes the fuzzer's first inputs into a folder.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or_else(|| io::Error::other("usage: corpus FOLDER"))?);
    fs::create_dir_all(&folder)?;
    holdfast_parsers::corpus().try_for_each(|(name, input)| fs::write(folder.join(name), input))
}
