//! Laying out and uploading one object of a copy.

use std::collections::BTreeSet;

use holdfast_protocol::api::{CopyLease, SignCopy, Upload};
use holdfast_protocol::pack::{self, Checksum, Footer, Frame};
use holdfast_protocol::{FrameRef, FrameSet, PackId};

use super::source;
use crate::{Client, Result};

/// One pack's journey.
pub struct Shipment {
    pub pack: PackId,
    /// What this snapshot needs, and all that is worth taking along.
    pub needed: BTreeSet<u16>,
    pub wanted: BTreeSet<u16>,
    /// The id that the frames travel under, if the replica has the pack.
    pub carrier: Option<PackId>,
}

pub enum Load {
    Pack(Shipment),
    Bundle(PackId, Vec<Shipment>),
}

pub enum Sent {
    Uploaded {
        pack: PackId,
        members: usize,
    },
    /// Nothing went, since the source cannot give these.
    Lacks(FrameSet),
}

/// A whole pack, in parts.
struct Built {
    id: PackId,
    parts: Vec<Vec<u8>>,
}

/// Or the frames that the source cannot give.
type Building = Result<std::result::Result<Built, FrameSet>>;

impl Built {
    fn upload(&self) -> Upload {
        let length = self.parts.iter().map(|part| part.len() as u64).sum();
        Upload { pack: self.id, length, checksum: Checksum::of_parts(self.parts.iter().map(Vec::as_slice)) }
    }
}

impl Shipment {
    fn build(&self, source: &Client, generation: u32) -> Building {
        let pieces = source::fetch(source, self.pack, &self.wanted)?;
        let lacking = self.needed.iter().filter(|&frame| !pieces.contains_key(frame));
        let lacking: FrameSet = lacking.map(|&frame| FrameRef { pack: self.pack, frame }).collect();
        if !lacking.is_empty() {
            return Ok(Err(lacking));
        }
        let (id, generation) = self.carrier.map_or((self.pack, generation), |carrier| (carrier, 0));
        let (mut footer, mut parts) = (Footer::new(id, generation, Vec::new()), vec![pack::HEADER.to_vec()]);
        for piece in pieces.into_values() {
            footer.carry(piece.frame, piece.key.as_ref(), piece.chunks);
            footer.emptied.extend(piece.emptied.iter());
            parts.push(piece.stored);
        }
        parts.push(footer.to_tail());
        Ok(Ok(Built { id, parts }))
    }
}

fn build_bundle(id: PackId, members: &[Shipment], source: &Client, generation: u32) -> Building {
    let (mut footer, mut parts) = (Footer::new(id, generation, Vec::new()), vec![pack::HEADER.to_vec()]);
    for (number, member) in (0..).zip(members) {
        let built = match member.build(source, generation)? {
            Ok(built) => built,
            lacking => return Ok(lacking),
        };
        let Upload { pack, length, checksum } = built.upload();
        footer.carry(Frame { number, key: None, offset: 0, length: length as u32, checksum }, None, Vec::new());
        footer.members.push(pack);
        parts.extend(built.parts);
    }
    parts.push(footer.to_tail());
    Ok(Ok(Built { id, parts }))
}

impl Load {
    pub fn send(self, source: &Client, replica: &Client, lease: CopyLease) -> Result<Sent> {
        let (built, carries_for, members) = match self {
            Self::Pack(alone) => {
                (alone.build(source, lease.generation)?, alone.carrier.map(|_| alone.pack), Vec::new())
            }
            Self::Bundle(id, members) => {
                let built = build_bundle(id, &members, source, lease.generation)?;
                (built, None, members.iter().map(|member| member.pack).collect())
            }
        };
        let built = match built {
            Ok(built) => built,
            Err(lacking) => return Ok(Sent::Lacks(lacking)),
        };
        let sign = SignCopy { lease: lease.id, upload: built.upload(), carries_for, members };
        let parts = Vec::from_iter(built.parts.iter().map(Vec::as_slice));
        replica.retry(|| Ok(replica.transport.put(&replica.call_once(&sign)?, &parts)?))?;
        replica.report.tally.stored_bytes.add(sign.upload.length);
        replica.report.tally.bytes.add(sign.upload.length);
        Ok(Sent::Uploaded { pack: built.id, members: sign.members.len() })
    }
}
