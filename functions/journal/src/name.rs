//! The names of the journal's objects. They sort by turn, and within a turn its claim comes before its entries.

use std::fmt;

use holdfast_protocol::Digest;

/// One process's spell of writing. The nonce orders two that chose the same number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub number: u64,
    pub nonce: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub turn: Turn,
    /// `None` for the claim with which the turn begins.
    entry: Option<EntryId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct EntryId {
    /// One more than its parent's.
    number: u64,
    is_base: bool,
    hash: u128,
}

fn hash_of(bytes: &[u8]) -> u128 {
    Digest::of(bytes).0[..16].iter().fold(0, |hash, &byte| hash << 8 | u128::from(byte))
}

impl Name {
    pub fn of_claim(turn: Turn) -> Self {
        Self { turn, entry: None }
    }

    /// The name of the entry that follows `head`.
    pub fn of_entry(turn: Turn, head: Option<Self>, is_base: bool, bytes: &[u8]) -> Self {
        let number = head.and_then(|head| head.entry).map_or(0, |head| head.number.saturating_add(1));
        Self { turn, entry: Some(EntryId { number, is_base, hash: hash_of(bytes) }) }
    }

    /// `None` unless the text is exactly what [`fmt::Display`] gives.
    pub fn parse(text: &str) -> Option<Self> {
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let parts = Vec::from_iter(text.split('-'));
        let turn = Turn { number: hex(parts.first()?)?, nonce: hex(parts.get(1)?)? };
        let entry = match parts[2..] {
            [number, kind, hash] => Some(EntryId {
                number: hex(number)?,
                is_base: kind == "base",
                hash: u128::from_str_radix(hash, 16).ok()?,
            }),
            _ => None,
        };
        Some(Self { turn, entry }).filter(|name| name.to_string() == text)
    }

    pub fn is_entry(self) -> bool {
        self.entry.is_some()
    }

    pub fn is_base(self) -> bool {
        self.entry.is_some_and(|entry| entry.is_base)
    }

    pub fn matches(self, bytes: &[u8]) -> bool {
        self.entry.is_some_and(|entry| entry.hash == hash_of(bytes))
    }

    /// A text that sorts just before an entry's name, and before that of any rival with the same number.
    pub fn stem(self) -> String {
        let claim = Self::of_claim(self.turn);
        self.entry
            .map_or_else(|| format!("{:016x}", self.turn.number), |entry| format!("{claim}-{:016x}", entry.number))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}-{:016x}", self.turn.number, self.turn.nonce)?;
        let Some(EntryId { number, is_base, hash }) = self.entry else { return Ok(()) };
        write!(f, "-{number:016x}-{}-{hash:032x}", if is_base { "base" } else { "next" })
    }
}
