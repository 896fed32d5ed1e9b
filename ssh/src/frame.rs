//! A frame is a mark, an id, the lengths of a head and a body, the head in JSON, the body, and a checksum of it all.
//! The three numbers have 32 bits each, high byte first.
//!
//! SSH protects what it carries, but a program that a login script left running can still print in between. Without the
//! checksum, that could pass for damage to the vault.

use std::io::{self, ErrorKind, Read};

use holdfast_protocol::pack::Checksum;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub const MAX_BODY_BYTES: usize = 8 << 20;
const MAX_HEAD_BYTES: usize = 64 << 10;
const MARK: [u8; 4] = *b"\xffHF1";

pub struct Frame<Head> {
    pub id: u32,
    pub head: Head,
    pub body: Vec<u8>,
}

/// `None` if the head or the body is too long.
pub fn encode(id: u32, head: &impl Serialize, body: &[u8]) -> Option<Vec<u8>> {
    let head = serde_json::to_vec(head).expect("heads are plain data");
    if head.len() > MAX_HEAD_BYTES || body.len() > MAX_BODY_BYTES {
        return None;
    }
    let start = [MARK, id.to_be_bytes(), (head.len() as u32).to_be_bytes(), (body.len() as u32).to_be_bytes()];
    let checksum = Checksum::of_parts([start.as_flattened(), &head, body]);
    Some([start.as_flattened(), &head, body, &checksum.0.0].concat())
}

/// The end of the input gives [`ErrorKind::UnexpectedEof`], and anything but a frame [`ErrorKind::InvalidData`].
pub fn read<Head: DeserializeOwned>(input: &mut dyn Read) -> io::Result<Frame<Head>> {
    let garbled = || io::Error::new(ErrorKind::InvalidData, "what came is not Holdfast's");
    let mut start = [[0; 4]; 4];
    input.read_exact(start.as_flattened_mut())?;
    let [_, id, head_length, body_length] = start.map(u32::from_be_bytes);
    if start[0] != MARK || head_length as usize > MAX_HEAD_BYTES || body_length as usize > MAX_BODY_BYTES {
        return Err(garbled());
    }
    let (mut head, mut body, mut checksum) = (vec![0; head_length as usize], vec![0; body_length as usize], [0; 8]);
    input.read_exact(&mut head)?;
    input.read_exact(&mut body)?;
    input.read_exact(&mut checksum)?;
    if Checksum::of_parts([start.as_flattened(), &head, &body]).0.0 != checksum {
        return Err(garbled());
    }
    // The parser's own message could quote a token.
    Ok(Frame { id, head: serde_json::from_slice(&head).map_err(|_| garbled())?, body })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_that_is_changed_cut_short_or_too_long_is_refused() {
        let sent = encode(7, &"head", b"body").unwrap();
        let Frame { id, head, body } = read::<String>(&mut sent.as_slice()).unwrap();
        assert_eq!((id, head.as_str(), body.as_slice()), (7, "head", b"body".as_slice()));
        for at in 0..sent.len() {
            let mut changed = sent.clone();
            changed[at] ^= 0x80;
            assert!(read::<String>(&mut changed.as_slice()).is_err(), "{at}");
            assert_eq!(read::<String>(&mut &sent[..at]).err().unwrap().kind(), ErrorKind::UnexpectedEof);
        }
        assert!(encode(7, &"head", &vec![0; MAX_BODY_BYTES + 1]).is_none());
    }
}
