//! What a signed URL allows, which is all written in the URL.

use data_encoding::BASE64URL_NOPAD;
use holdfast_control::ports::Version;
use holdfast_protocol::api::Signed;
use holdfast_protocol::pack::Checksum;
use holdfast_protocol::records::LockMode;
use holdfast_protocol::{Timestamp, VaultId};
use serde::{Deserialize, Serialize};

pub const PREFIX: &str = "/v1/objects/";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Permit {
    pub vault: VaultId,
    pub path: String,
    pub expires: Timestamp,
    pub act: Act,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Act {
    Put { length: u64, checksum: Checksum, mode: LockMode, until: Timestamp },
    Get(Version),
}

/// Its key lasts as long as the process. After a restart clients ask for new URLs, as they do after an expiry.
pub struct Signer([u8; 32]);

impl Signer {
    pub fn new() -> anyhow::Result<Self> {
        let mut key = [0; 32];
        getrandom::fill(&mut key)?;
        Ok(Self(key))
    }

    /// The URL is relative to the API's, so the server need not know by which name or proxy it is reached.
    pub fn sign(&self, permit: &Permit) -> Signed {
        let text = BASE64URL_NOPAD.encode(serde_json::json!(permit).to_string().as_bytes());
        let signature = blake3::keyed_hash(&self.0, text.as_bytes());
        Signed { url: format!("{PREFIX}{text}.{signature}"), headers: Vec::new() }
    }

    /// Reads what follows [`PREFIX`], if this signer signed it and it still holds.
    pub fn check(&self, signed: &str, now: Timestamp) -> Option<Permit> {
        let (text, signature) = signed.split_once('.')?;
        // Hashes are compared in constant time.
        (blake3::Hash::from_hex(signature).ok()? == blake3::keyed_hash(&self.0, text.as_bytes())).then_some(())?;
        let permit: Permit = serde_json::from_slice(&BASE64URL_NOPAD.decode(text.as_bytes()).ok()?).ok()?;
        (now < permit.expires).then_some(permit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_permit_holds_unchanged_until_it_expires_and_for_its_signer_alone() {
        let (signer, act) = (Signer::new().unwrap(), Act::Get(Version::default()));
        let permit = Permit { vault: VaultId::default(), path: "config".to_owned(), expires: Timestamp(1000), act };
        let url = signer.sign(&permit).url;
        let signed = url.strip_prefix(PREFIX).unwrap();
        assert_eq!(signer.check(signed, Timestamp(999)), Some(permit));
        assert_eq!(signer.check(signed, Timestamp(1000)), None);
        assert_eq!(Signer::new().unwrap().check(signed, Timestamp(0)), None);
        for at in 0..signed.len() {
            let mut changed = signed.to_owned();
            changed.replace_range(at..=at, if &signed[at..=at] == "0" { "1" } else { "0" });
            assert_eq!(signer.check(&changed, Timestamp(0)), None, "{at}");
        }
    }
}
