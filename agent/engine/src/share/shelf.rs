//! The ticket's own packs, which hold its manifest and the chunks that are sealed anew.

use holdfast_protocol::api::{Grant, GrantPacks, Granted, SignTicketUpload, Upload};
use holdfast_protocol::pack::{self, Checksum, Frame, MAX_FRAME_CHUNKS};
use holdfast_protocol::{ChunkId, FrameRef, LeaseId, PackId, PackKind, Place};

use crate::frame::Chunks;
use crate::keys::{FrameKeys, PackKey, Ticket};
use crate::tree::ChunkRef;
use crate::{Client, Error, Result};

const FRAME_BYTES: usize = 2 << 20;
const PACK_BYTES: usize = 16 << 20;
const PACK_FRAMES: usize = 256;
const ZSTD_LEVEL: i32 = 3;

pub(super) struct Shelf<'a> {
    client: &'a Client,
    ticket: &'a Ticket,
    lease: LeaseId,
    kind: PackKind,
    packs: u32,
    key: PackKey,
    keys: FrameKeys,
    /// The open pack so far, and where its frames are.
    stored: Vec<u8>,
    frames: Vec<Frame>,
    chunks: Chunks,
}

impl<'a> Shelf<'a> {
    pub fn new(client: &'a Client, ticket: &'a Ticket, kind: PackKind) -> Self {
        let (lease, key, stored) = (LeaseId(ticket.id().0), Ticket::new_pack_key(), pack::HEADER.to_vec());
        let (keys, frames, chunks) = Default::default();
        Self { client, ticket, lease, kind, packs: 0, key, keys, stored, frames, chunks }
    }

    fn open_frame(&self) -> Result<FrameRef> {
        let pack = PackId::new(self.lease, self.kind, self.packs);
        let pack = pack.ok_or_else(|| Error::Refused("a ticket can have at most 16 million packs".to_owned()))?;
        Ok(FrameRef { pack, frame: self.frames.len() as u16 })
    }

    pub fn add(&mut self, id: ChunkId, chunk: &[u8]) -> Result<ChunkRef> {
        let FrameRef { pack, frame } = self.open_frame()?;
        let place = Place { pack, frame, slot: self.chunks.push(chunk) };
        if self.chunks.bytes() >= FRAME_BYTES || self.chunks.count() == MAX_FRAME_CHUNKS {
            self.close_frame()?;
            if self.stored.len() >= PACK_BYTES || self.frames.len() == PACK_FRAMES {
                self.flush()?;
            }
        }
        Ok(ChunkRef { id, length: chunk.len() as u32, place })
    }

    fn close_frame(&mut self) -> Result<()> {
        let at = self.open_frame()?;
        let key = self.key.frame(at);
        self.keys.insert(at.frame, &key);
        let sealed = std::mem::take(&mut self.chunks).seal(key, ZSTD_LEVEL);
        let (offset, length) = (self.stored.len() as u32, sealed.len() as u32);
        self.frames.push(Frame { number: at.frame, key: Some(0), offset, length, checksum: Checksum::of(&sealed) });
        self.stored.extend(sealed);
        Ok(())
    }

    /// Uploads the open pack, however small, and grants it to the ticket.
    pub fn flush(&mut self) -> Result<()> {
        if self.chunks.count() > 0 {
            self.close_frame()?;
        }
        if self.frames.is_empty() {
            return Ok(());
        }
        let (client, ticket, pack) = (self.client, self.ticket.id(), self.open_frame()?.pack);
        let stored = std::mem::replace(&mut self.stored, pack::HEADER.to_vec());
        let upload = Upload { pack, length: stored.len() as u64, checksum: Checksum::of(&stored) };
        client.retry(|| {
            Ok(client.transport.put(&client.call_once(&SignTicketUpload { ticket, upload })?, &[&stored])?)
        })?;
        client.report.tally.stored_bytes.add(upload.length);
        let keys = self.ticket.seal_keys(pack, &std::mem::take(&mut self.keys))?;
        let grant = Grant { pack, keys, frames: Granted::Own(std::mem::take(&mut self.frames)) };
        self.packs += 1;
        client.call(&GrantPacks { ticket, grants: vec![grant] }).map(drop)
    }
}
