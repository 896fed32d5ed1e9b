//! The one place that lays out a pack.
//!
//! The writer takes each frame's buffer and hands the same buffer back, so a pack can be uploaded without a copy.

use super::checksum::Checksum;
use super::layout::{Footer, Frame, HEADER, Slots};
use crate::records::Sealed;
use crate::{ChunkId, PackId};

/// Builds a pack from its frames, which must be added in order of number.
///
/// It does not enforce the format's limits. A caller that could exceed them must check [`Self::footer`].
pub struct PackWriter {
    footer: Footer,
    moved_out: MovedOut,
    parts: Vec<Vec<u8>>,
}

/// A finished pack. Its bytes are any that were moved out, and then its parts, end to end.
pub struct Pack {
    pub footer: Footer,
    pub moved_out: MovedOut,
    parts: Vec<Vec<u8>>,
}

/// The first bytes of a pack, which [`PackWriter::move_out`] has handed to its caller.
#[derive(Clone, Copy)]
pub struct MovedOut {
    pub length: u64,
    pub checksum: Checksum,
}

impl PackWriter {
    pub fn new(pack: PackId, generation: u32) -> Self {
        let moved_out = MovedOut { length: 0, checksum: Checksum::EMPTY };
        Self { footer: Footer::new(pack, generation), moved_out, parts: vec![HEADER.to_vec()] }
    }

    /// Adds a frame that is encrypted under `key`, or plain if there is none. `chunks` has its chunk ids, by slot.
    pub fn add(&mut self, number: u16, key: Option<&Sealed>, stored: Vec<u8>, chunks: Vec<ChunkId>) {
        self.add_with_checksum(number, key, Checksum::of(&stored), stored, chunks);
    }

    /// Adds a frame under the checksum that another pack gave it. A damaged frame thus stays known as damaged.
    pub fn add_with_checksum(
        &mut self,
        number: u16,
        key: Option<&Sealed>,
        checksum: Checksum,
        stored: Vec<u8>,
        chunks: Vec<ChunkId>,
    ) {
        let key = key.map(|key| self.index_of_key(key));
        let frame = Frame { number, key, offset: self.length() as u32, length: stored.len() as u32, checksum };
        self.footer.frames.push(frame);
        self.footer.chunks.push(Slots(chunks));
        self.parts.push(stored);
    }

    /// Adds a whole pack as the next frame of a bundle.
    pub fn add_member(&mut self, member: Pack) {
        let number = self.footer.frames.len() as u16;
        let offset = self.length() as u32;
        let frame = Frame { number, key: None, offset, length: member.length() as u32, checksum: member.checksum() };
        self.footer.frames.push(frame);
        self.footer.chunks.push(Slots::default());
        self.footer.members.push(member.footer.pack);
        self.parts.extend(member.parts);
    }

    /// Hands the parts so far to `keep`, in order, and frees them. One that it fails to keep stays here, as do those
    /// after it.
    pub fn move_out<E>(&mut self, mut keep: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        while let Some(part) = self.parts.first() {
            keep(part)?;
            self.moved_out.length += part.len() as u64;
            self.moved_out.checksum = self.moved_out.checksum.followed_by(part);
            self.parts.remove(0);
        }
        Ok(())
    }

    /// Frames that have the same key share one copy of it in the footer.
    fn index_of_key(&mut self, key: &Sealed) -> u16 {
        let keys = &mut self.footer.keys;
        let index = keys.iter().position(|known| known == key).unwrap_or(keys.len());
        if index == keys.len() {
            keys.push(key.clone());
        }
        index as u16
    }

    /// For a pack whose generation can be claimed only once its frames are known to fit.
    pub fn set_generation(&mut self, generation: u32) {
        self.footer.generation = generation;
    }

    /// Sets [`Footer::revision`].
    pub fn set_revision(&mut self, revision: u32) {
        self.footer.revision = revision;
    }

    /// Lists slots, as pairs of frame and slot, that a revision has emptied.
    pub fn mark_emptied(&mut self, slots: impl IntoIterator<Item = (u16, u16)>) {
        self.footer.emptied.extend(slots);
    }

    /// What has been added so far.
    pub fn footer(&self) -> &Footer {
        &self.footer
    }

    /// The bytes of the header and of the frames so far.
    pub fn length(&self) -> u64 {
        self.footer.frames_end()
    }

    pub fn finish(mut self) -> Pack {
        self.parts.push(self.footer.to_tail());
        Pack { footer: self.footer, moved_out: self.moved_out, parts: self.parts }
    }

    /// A ticket's own pack is stored with no footer. The ticket's grant lists its frames, and holds their one key.
    pub fn finish_for_ticket(mut self) -> Pack {
        for frame in &mut self.footer.frames {
            frame.key = Some(0);
        }
        Pack { footer: self.footer, moved_out: self.moved_out, parts: self.parts }
    }
}

impl Pack {
    /// A new pack of plain frames, numbered from 0.
    pub fn of_plain_frames(pack: PackId, frames: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let mut writer = PackWriter::new(pack, 0);
        for (number, frame) in (0..).zip(frames) {
            writer.add(number, None, frame, Vec::new());
        }
        writer.finish()
    }

    pub fn parts(&self) -> Vec<&[u8]> {
        self.parts.iter().map(Vec::as_slice).collect()
    }

    pub fn length(&self) -> u64 {
        self.moved_out.length + self.parts.iter().map(|part| part.len() as u64).sum::<u64>()
    }

    pub fn checksum(&self) -> Checksum {
        self.parts().into_iter().fold(self.moved_out.checksum, Checksum::followed_by)
    }

    /// Joins the parts, for a store that takes one buffer. Each part is freed as soon as it has been copied.
    pub fn into_footer_and_bytes(self) -> (Footer, Vec<u8>) {
        assert_eq!(self.moved_out.length, 0, "only a pack that is whole in memory can be joined");
        let mut bytes = Vec::with_capacity(self.length() as usize);
        for part in self.parts {
            bytes.extend_from_slice(&part);
        }
        (self.footer, bytes)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.into_footer_and_bytes().1
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Array, Bytes, LeaseId, PackKind};

    fn id(kind: PackKind, number: u32) -> PackId {
        PackId::new(LeaseId([1; 12]), kind, number).unwrap()
    }

    fn key(byte: u8) -> Sealed {
        Sealed { key: 0, scope: Default::default(), enc: Array([byte; 32]), ciphertext: Bytes(vec![byte; 48]) }
    }

    fn data_pack(number: u32) -> Pack {
        let mut writer = PackWriter::new(id(PackKind::Data, number), 2);
        for (number, byte) in [(0, 1), (3, 2), (4, 1)] {
            writer.add(number, Some(&key(byte)), vec![byte; 10], vec![ChunkId([byte; ChunkId::LEN])]);
        }
        writer.finish()
    }

    #[test]
    fn the_footer_reads_back_and_finds_each_frame_and_its_key() {
        let (written, bytes) = data_pack(0).into_footer_and_bytes();
        let footer = Footer::from_tail(&bytes).unwrap();
        assert_eq!(footer, written);
        assert_eq!(footer.keys, [key(1), key(2)]);
        for (frame, byte) in footer.frames.iter().zip([1, 2, 1]) {
            assert_eq!(bytes[frame.offset as usize..][..frame.length as usize], [byte; 10]);
            assert_eq!(frame.checksum, Checksum::of(&[byte; 10]));
            assert_eq!(footer.keys[usize::from(frame.key.unwrap())], key(byte));
        }
    }

    #[test]
    fn no_frame_is_copied() {
        let (mut writer, frame) = (PackWriter::new(id(PackKind::List, 0), 0), vec![7; 100]);
        let address = frame.as_ptr();
        writer.add(0, None, frame, Vec::new());
        assert_eq!(writer.finish().parts()[1].as_ptr(), address);
    }

    #[test]
    fn a_pack_is_the_same_however_much_of_it_was_moved_out() {
        let whole = Pack::of_plain_frames(id(PackKind::List, 0), (0..4).map(|byte| vec![byte; 10]));
        for room in [0, 20, 35, 100] {
            let (mut writer, mut kept) = (PackWriter::new(id(PackKind::List, 0), 0), Vec::new());
            for byte in 0..4 {
                writer.add(byte.into(), None, vec![byte; 10], Vec::new());
                let _ = writer.move_out(|part| {
                    if kept.len() + part.len() > room {
                        return Err("full");
                    }
                    kept.extend_from_slice(part);
                    Ok(())
                });
            }
            let pack = writer.finish();
            assert_eq!((pack.length(), pack.checksum()), (whole.length(), whole.checksum()));
            assert_eq!(pack.moved_out.length, kept.len() as u64);
            assert_eq!([kept, pack.parts().concat()].concat(), whole.parts().concat());
        }
    }

    #[test]
    fn each_frame_of_a_bundle_is_a_whole_pack() {
        let mut writer = PackWriter::new(id(PackKind::Bundle, 0), 2);
        writer.add_member(data_pack(0));
        writer.add_member(data_pack(1));
        let bytes = writer.finish().into_bytes();
        let footer = Footer::from_tail(&bytes).unwrap();
        assert_eq!(footer.members, [id(PackKind::Data, 0), id(PackKind::Data, 1)]);
        let second = footer.frames[1];
        assert_eq!(bytes[second.offset as usize..][..second.length as usize], data_pack(1).into_bytes());
        assert_eq!(second.checksum, data_pack(1).checksum());
    }
}
