//! Entries in CBOR: a map from small tags to values, without the values that are zero or empty.
//!
//! A reader may skip an even tag that it does not know. An odd one changes the meaning, so it must stop.

use holdfast_protocol::{ChunkId, PackId, Place};
use minicbor::bytes::{ByteArray, ByteSlice, ByteVec};
use minicbor::data::Type;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use super::{ChunkRef, Entry, Extent, Head, Key, Kind, Meta, TreePath, Xattr};

const PATH: u32 = 1;
const STREAM: u32 = 3;
const OFFSET: u32 = 5;
const KIND: u32 = 7;
const EXTENTS: u32 = 9;
const MORE: u32 = 11;
const TARGET: u32 = 13;
const DEVICE: u32 = 15;
/// Stands for `EXTENTS` if any is sliced, so that a reader of format 1 stops at the tag.
const SLICED_EXTENTS: u32 = 17;

const MODE: u32 = 2;
const UID: u32 = 4;
const GID: u32 = 6;
const USER: u32 = 8;
const GROUP: u32 = 10;
const MTIME: u32 = 12;
const LINK: u32 = 14;
const XATTRS: u32 = 16;
const BIRTH: u32 = 18;
const FLAGS: u32 = 20;
const ATTRIBUTES: u32 = 22;
const JUNCTION: u32 = 24;

type Written<W> = Result<(), encode::Error<<W as encode::Write>::Error>>;

fn field<W: encode::Write>(e: &mut Encoder<W>, tag: u32, value: Option<impl Encode<()>>) -> Written<W> {
    value.map_or(Ok(()), |value| e.u32(tag)?.encode(value)?.ok())
}

fn bytes(bytes: &[u8]) -> &ByteSlice {
    bytes.into()
}

fn encode_head<W: encode::Write>(e: &mut Encoder<W>, Head { kind, meta }: &Head) -> Written<W> {
    let (number, target, device) = match kind {
        Kind::File => (0u8, None, None),
        Kind::Folder => (1, None, None),
        Kind::Symlink(target) => (2, Some(bytes(target)), None),
        Kind::Fifo => (3, None, None),
        Kind::Socket => (4, None, None),
        Kind::CharDevice(major, minor) => (5, None, Some((major, minor))),
        Kind::BlockDevice(major, minor) => (6, None, Some((major, minor))),
    };
    field(e, KIND, Some(number))?;
    field(e, TARGET, target)?;
    field(e, DEVICE, device)?;
    for (tag, value) in [(MODE, meta.mode), (UID, meta.uid), (GID, meta.gid)] {
        field(e, tag, (value != 0).then_some(value))?;
    }
    field(e, USER, meta.user.as_deref())?;
    field(e, GROUP, meta.group.as_deref())?;
    field(e, MTIME, Some(meta.mtime))?;
    field(e, LINK, meta.link)?;
    field(e, XATTRS, (!meta.xattrs.is_empty()).then_some(&meta.xattrs))?;
    field(e, BIRTH, meta.native.birth)?;
    field(e, FLAGS, (meta.native.flags != 0).then_some(meta.native.flags))?;
    field(e, ATTRIBUTES, meta.native.attributes)?;
    field(e, JUNCTION, meta.native.junction.then_some(true))
}

impl<C> Encode<C> for Entry {
    fn encode<W: encode::Write>(&self, e: &mut Encoder<W>, _: &mut C) -> Written<W> {
        let Key { path, stream, offset } = &self.key;
        e.begin_map()?;
        field(e, PATH, Some(bytes(&path.0)))?;
        field(e, STREAM, (!stream.is_empty()).then_some(bytes(stream)))?;
        field(e, OFFSET, (*offset != 0).then_some(offset))?;
        self.head.as_ref().map_or(Ok(()), |head| encode_head(e, head))?;
        let tag = if self.has_slices() { SLICED_EXTENTS } else { EXTENTS };
        field(e, tag, (!self.extents.is_empty()).then_some(&self.extents))?;
        field(e, MORE, self.more.then_some(true))?;
        e.end()?.ok()
    }
}

fn unknown(what: &str, number: u32) -> decode::Error {
    decode::Error::message(format!("it uses {what} {number}, which only a later release could read"))
}

impl<'b, C> Decode<'b, C> for Entry {
    fn decode(d: &mut Decoder<'b>, _: &mut C) -> Result<Self, decode::Error> {
        let mut entry = Self::default();
        let mut meta = Meta::default();
        let mut kind = None;
        let mut target = Vec::new();
        let mut device = (0, 0);
        if d.map()?.is_some() {
            return Err(decode::Error::message("an entry is not a map of indefinite length"));
        }
        while d.datatype()? != Type::Break {
            match d.u32()? {
                PATH => entry.key.path = TreePath(d.bytes()?.to_vec()),
                STREAM => entry.key.stream = d.bytes()?.to_vec(),
                OFFSET => entry.key.offset = d.u64()?,
                KIND => kind = Some(d.u32()?),
                EXTENTS | SLICED_EXTENTS => entry.extents = d.decode()?,
                MORE => entry.more = d.bool()?,
                TARGET => target = d.bytes()?.to_vec(),
                DEVICE => device = d.decode()?,
                MODE => meta.mode = d.u32()?,
                UID => meta.uid = d.u32()?,
                GID => meta.gid = d.u32()?,
                USER => meta.user = Some(d.str()?.into()),
                GROUP => meta.group = Some(d.str()?.into()),
                MTIME => meta.mtime = d.decode()?,
                LINK => meta.link = Some(d.decode()?),
                XATTRS => meta.xattrs = d.decode()?,
                BIRTH => meta.native.birth = Some(d.decode()?),
                FLAGS => meta.native.flags = d.u32()?,
                ATTRIBUTES => meta.native.attributes = Some(d.u32()?),
                JUNCTION => meta.native.junction = d.bool()?,
                tag if tag % 2 == 0 => d.skip()?,
                tag => return Err(unknown("tag", tag)),
            }
        }
        d.set_position(d.position() + 1);
        let kind = match kind {
            None => return Ok(entry),
            Some(0) => Kind::File,
            Some(1) => Kind::Folder,
            Some(2) => Kind::Symlink(target),
            Some(3) => Kind::Fifo,
            Some(4) => Kind::Socket,
            Some(5) => Kind::CharDevice(device.0, device.1),
            Some(6) => Kind::BlockDevice(device.0, device.1),
            Some(other) => return Err(unknown("file kind", other)),
        };
        Ok(Self { head: Some(Head { kind, meta }), ..entry })
    }
}

impl<C> Encode<C> for Xattr {
    fn encode<W: encode::Write>(&self, e: &mut Encoder<W>, _: &mut C) -> Written<W> {
        e.encode((bytes(&self.name), bytes(&self.value)))?.ok()
    }
}

impl<'b, C> Decode<'b, C> for Xattr {
    fn decode(d: &mut Decoder<'b>, _: &mut C) -> Result<Self, decode::Error> {
        d.decode().map(|(name, value): (ByteVec, ByteVec)| Self { name: name.into(), value: value.into() })
    }
}

impl<C> Encode<C> for Extent {
    fn encode<W: encode::Write>(&self, e: &mut Encoder<W>, _: &mut C) -> Written<W> {
        match self {
            Self::Chunk(chunk) => e.encode(chunk)?.ok(),
            Self::Sliced(sliced) => e.encode(sliced)?.ok(),
            Self::Hole(length) => e.u64(*length)?.ok(),
        }
    }
}

impl<'b, C> Decode<'b, C> for Extent {
    fn decode(d: &mut Decoder<'b>, _: &mut C) -> Result<Self, decode::Error> {
        match d.datatype()? {
            Type::Array => d.decode().map(Self::Chunk),
            Type::Map => d.decode().map(Self::Sliced),
            _ => d.u64().map(Self::Hole),
        }
    }
}

impl<C> Encode<C> for ChunkRef {
    fn encode<W: encode::Write>(&self, e: &mut Encoder<W>, _: &mut C) -> Written<W> {
        let Place { pack, frame, slot } = self.place;
        e.encode((bytes(&pack.0), frame, slot, self.length, bytes(&self.id.0)))?.ok()
    }
}

impl<'b, C> Decode<'b, C> for ChunkRef {
    fn decode(d: &mut Decoder<'b>, _: &mut C) -> Result<Self, decode::Error> {
        let (pack, frame, slot, length, id): (ByteArray<{ PackId::LEN }>, _, _, _, ByteArray<{ ChunkId::LEN }>) =
            d.decode()?;
        Ok(Self { id: ChunkId(*id), length, place: Place { pack: PackId(*pack), frame, slot } })
    }
}

impl<C> Encode<C> for Key {
    fn encode<W: encode::Write>(&self, e: &mut Encoder<W>, _: &mut C) -> Written<W> {
        e.encode((bytes(&self.path.0), bytes(&self.stream), self.offset))?.ok()
    }
}

impl<'b, C> Decode<'b, C> for Key {
    fn decode(d: &mut Decoder<'b>, _: &mut C) -> Result<Self, decode::Error> {
        let (path, stream, offset): (ByteVec, ByteVec, _) = d.decode()?;
        Ok(Self { path: TreePath(path.into()), stream: stream.into(), offset })
    }
}

/// The library's own writer for a `Vec` is not inlined, and its calls then cost more than all else in encoding.
struct Appending<'a>(&'a mut Vec<u8>);

impl encode::Write for Appending<'_> {
    type Error = std::convert::Infallible;

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> Result<(), Self::Error> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

/// Appends one value.
pub(crate) fn append(to: &mut Vec<u8>, value: impl Encode<()>) {
    minicbor::encode(value, Appending(to)).expect("plain data encodes into memory");
}
