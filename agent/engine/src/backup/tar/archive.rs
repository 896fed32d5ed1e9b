//! The framing of an archive: headers, the extensions before them, and data padded to whole blocks.
//!
//! The `tar` crate decodes each header. Its own reader is not used, since it takes a cut between two members for the
//! end, and knows nothing of sparse files in pax archives.

use std::io::{self, Read};

use tar::Header;

use super::member::{Body, Member};
use super::pax::Records;
use super::{damaged, sparse};
use crate::platform::Owners;

pub(super) const BLOCK: usize = 512;
/// For all that extends one header.
const MAX_EXTENSION_BYTES: u64 = 16 << 20;
const CHECKSUM: std::ops::Range<usize> = 148..156;

/// Reading it gives the data of the current member.
pub(super) struct Archive<R> {
    reader: R,
    position: u64,
    /// Where the current member's data ends.
    data_end: u64,
    globals: Records,
}

fn cut_short() -> io::Error {
    damaged("the archive is cut short")
}

impl<R: Read> Read for Archive<R> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let wanted = self.unread().min(to.len() as u64) as usize;
        let read = if wanted == 0 { 0 } else { self.reader.read(&mut to[..wanted])? };
        self.position += read as u64;
        if read == 0 && wanted > 0 { Err(cut_short()) } else { Ok(read) }
    }
}

impl<R: Read> Archive<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, position: 0, data_end: 0, globals: Records::default() }
    }

    pub fn unread(&self) -> u64 {
        self.data_end - self.position
    }

    /// `None` only once the input has ended well, right after an end marker.
    pub fn next(&mut self, owners: &Owners) -> io::Result<Option<Member>> {
        let (mut records, mut extension_bytes) = (self.globals.clone(), 0);
        while let Some(header) = self.header()? {
            let flag = header.as_old().linkflag[0];
            if !matches!(flag, b'x' | b'X' | b'g' | b'L' | b'K' | b'V') {
                return self.member(&header, &records, owners).map(Some);
            }
            let size = header.entry_size()?;
            if size > MAX_EXTENSION_BYTES - extension_bytes {
                return Err(damaged("a member's extended headers take more than 16 MiB"));
            }
            let mut data = Vec::new();
            self.expect(size)?;
            self.read_to_end(&mut data)?;
            match flag {
                b'V' => continue,
                b'g' => {
                    self.globals.add_defaults(&data)?;
                    records.add_defaults(&data)?;
                    continue;
                }
                b'L' => records.add_long("path", &data),
                b'K' => records.add_long("linkpath", &data),
                _ => records.add(&data)?,
            }
            extension_bytes += size;
        }
        if extension_bytes > 0 { Err(cut_short()) } else { Ok(None) }
    }

    fn member(&mut self, header: &Header, records: &Records, owners: &Owners) -> io::Result<Member> {
        let flag = header.as_old().linkflag[0];
        if flag == b'M' {
            return Err(damaged("it is one volume of several, which cannot be taken in"));
        }
        let mut member = Member::new(header, records, owners)?;
        let old_map = (flag == b'S').then(|| sparse::old_gnu_map(header, || self.block()?.ok_or_else(cut_short)));
        let old_map = old_map.transpose()?;
        // Some writers put a size in the header of a folder or a hard link, but no data after it.
        let stated = if matches!(flag, b'1' | b'5') { 0 } else { header.entry_size()? };
        self.expect(records.number("size")?.filter(|_| flag != b'5').unwrap_or(stated))?;
        if let Body::File(layout) = &mut member.body {
            *layout = sparse::layout(old_map, records, self)?;
        }
        Ok(member)
    }

    fn expect(&mut self, bytes: u64) -> io::Result<()> {
        let end = self.position.checked_add(bytes).filter(|&end| end <= i64::MAX as u64);
        self.data_end = end.ok_or_else(|| damaged("a member's size is impossible"))?;
        Ok(())
    }

    /// Skips the rest of the current member, its padding included.
    fn skip(&mut self) -> io::Result<()> {
        self.data_end = self.data_end.next_multiple_of(BLOCK as u64);
        io::copy(self, &mut io::sink()).map(drop)
    }

    fn block(&mut self) -> io::Result<Option<[u8; BLOCK]>> {
        let mut block = Vec::with_capacity(BLOCK);
        self.position += self.reader.by_ref().take(BLOCK as u64).read_to_end(&mut block)? as u64;
        self.data_end = self.position;
        match block.try_into() {
            Ok(block) => Ok(Some(block)),
            Err(part) if part.is_empty() => Ok(None),
            Err(_) if self.position < BLOCK as u64 => Err(self.no_header()),
            Err(_) => Err(cut_short()),
        }
    }

    /// Reads on past an end marker, so that nothing after it is dropped in silence.
    fn header(&mut self) -> io::Result<Option<Header>> {
        self.skip()?;
        let mut may_end = self.position == 0;
        while let Some(block) = self.block()? {
            if block == [0; BLOCK] {
                may_end = true;
                continue;
            }
            let header = Header::from_byte_slice(&block);
            let byte = |(at, &byte): (usize, &u8)| u32::from(if CHECKSUM.contains(&at) { b' ' } else { byte });
            let sum: u32 = block.iter().enumerate().map(byte).sum();
            return if header.cksum().ok() == Some(sum) { Ok(Some(header.clone())) } else { Err(self.no_header()) };
        }
        if may_end { Ok(None) } else { Err(cut_short()) }
    }

    fn no_header(&self) -> io::Error {
        damaged(match self.position.saturating_sub(BLOCK as u64) {
            0 => "it is not a tar archive; if it is compressed, unpack it with a command such as zcat".to_owned(),
            at => format!("the archive is damaged at byte {at}"),
        })
    }
}
