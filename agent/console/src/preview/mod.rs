//! A look into a file. The page gets text as a JSON string and a picture as bytes to paint, so neither is ever a document.

mod picture;

use std::sync::Arc;

use data_encoding::BASE64;
use holdfast_engine::tree::Kind;
use holdfast_plumbing::format::size;
use holdfast_plumbing::text;
use holdfast_protocol::api::{ReadKind, SnapshotRef};
use holdfast_session::reads;
use serde_json::{Value, json};

use self::picture::Format;
use crate::failure::{Failure, Result};
use crate::vault::{OpenVault, SnapshotPath, stat};

const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_PICTURE_BYTES: u64 = 16 << 20;
/// A small file can claim any size, and a browser takes four bytes for each pixel.
const MAX_MEGAPIXELS: u64 = 64;

/// Its contents say what it is, and its name does not: ransomware often keeps the name.
pub fn preview(vault: &OpenVault, target: SnapshotPath) -> Result<Value> {
    let tree = vault.browser.tree(vault.root(&target)?.tree);
    let item = Arc::new(stat(&tree, &target.path)?);
    if item.head.kind != Kind::File {
        return Err(Failure::bad_request(format!("{} is not a file", target.path)));
    }
    reads::record(vault.client(), SnapshotRef { host: target.host, id: target.snapshot }, ReadKind::Console);
    let mut contents = tree.open(Arc::clone(&item));
    let start = contents.read_at(0, MAX_TEXT_BYTES)?;
    let is_cut = item.size > start.len() as u64;
    Ok(match Format::of(&start) {
        Some(_) if item.size > MAX_PICTURE_BYTES => {
            refusal(&format!("this picture is over {}", size(MAX_PICTURE_BYTES)))
        }
        Some(format) => as_picture(format, &contents.read_at(0, item.size as usize)?),
        None => match as_text(&start, is_cut) {
            Some(text) => json!({"kind": "text", "text": text, "cut_at": is_cut.then_some(MAX_TEXT_BYTES)}),
            None => refusal("this is neither text nor a PNG, JPEG, GIF or WebP picture"),
        },
    })
}

fn refusal(reason: &str) -> Value {
    json!({"kind": "none", "reason": reason})
}

fn as_picture(format: Format, bytes: &[u8]) -> Value {
    match format.pixels(bytes) {
        None => refusal("this picture is damaged"),
        Some(pixels) if pixels > MAX_MEGAPIXELS * 1_000_000 => {
            refusal(&format!("this picture has over {MAX_MEGAPIXELS} megapixels"))
        }
        Some(_) => json!({"kind": "picture", "base64": BASE64.encode(bytes)}),
    }
}

fn as_text(bytes: &[u8], is_cut: bool) -> Option<String> {
    // The cut may have split a character.
    let mut ends = (0..=bytes.len()).rev().take(if is_cut { 4 } else { 1 });
    let decoded = ends.find_map(|end| text::decode(&bytes[..end]).ok());
    // Text in an older encoding is still worth a look, with its accents as question marks.
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    decoded.or_else(|| (!bytes.iter().any(is_binary)).then(|| String::from_utf8_lossy(bytes))).map(String::from)
}
