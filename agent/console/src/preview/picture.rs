//! The formats of pictures that are previewed, and how large their headers say they are. None can hold a script.

#[derive(Clone, Copy)]
pub enum Format {
    Png,
    Jpeg,
    Gif,
    Webp,
}

impl Format {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x89, b'P', b'N', b'G', ..] => Some(Self::Png),
            [0xff, 0xd8, 0xff, ..] => Some(Self::Jpeg),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some(Self::Gif),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some(Self::Webp),
            _ => None,
        }
    }

    pub fn pixels(self, bytes: &[u8]) -> Option<u64> {
        let (width, height) = match self {
            Self::Png => (big_endian(bytes, 16, 4)?, big_endian(bytes, 20, 4)?),
            Self::Jpeg => jpeg_sides(bytes)?,
            Self::Gif => (little_endian(bytes, 6, 2)?, little_endian(bytes, 8, 2)?),
            Self::Webp => webp_sides(bytes)?,
        };
        Some(width * height)
    }
}

fn big_endian(bytes: &[u8], at: usize, length: usize) -> Option<u64> {
    Some(bytes.get(at..at + length)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn little_endian(bytes: &[u8], at: usize, length: usize) -> Option<u64> {
    Some(bytes.get(at..at + length)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// Passes over the segments before the one that starts the frame.
fn jpeg_sides(bytes: &[u8]) -> Option<(u64, u64)> {
    let mut at = 2;
    loop {
        at += match *bytes.get(at..at + 2)? {
            [0xff, 0xff] => 1,
            [0xff, 0xc0..=0xc3 | 0xc5..=0xc7 | 0xc9..=0xcb | 0xcd..=0xcf] => {
                return big_endian(bytes, at + 7, 2).zip(big_endian(bytes, at + 5, 2));
            }
            [0xff, 0xc4 | 0xcc | 0xdb..=0xfe] => 2 + big_endian(bytes, at + 2, 2)? as usize,
            _ => return None,
        };
    }
}

fn webp_sides(bytes: &[u8]) -> Option<(u64, u64)> {
    const SIDE_BITS: u64 = 0x3fff;
    match bytes.get(12..16)? {
        b"VP8 " => Some((little_endian(bytes, 26, 2)? & SIDE_BITS, little_endian(bytes, 28, 2)? & SIDE_BITS)),
        b"VP8L" => little_endian(bytes, 21, 4).map(|bits| ((bits & SIDE_BITS) + 1, (bits >> 14 & SIDE_BITS) + 1)),
        b"VP8X" => Some((little_endian(bytes, 24, 3)? + 1, little_endian(bytes, 27, 3)? + 1)),
        _ => None,
    }
}
