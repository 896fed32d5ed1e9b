//! Turning another program's host names and tags into ones that a vault takes. Each change is told once.

use std::collections::BTreeSet;

use holdfast_engine::Report;
use holdfast_engine::tree::Escaped;
use holdfast_protocol::Digest;
use holdfast_protocol::log::check_actor_name;
use holdfast_protocol::records::{MAX_NAME_BYTES, MAX_TAGS, check_name};

const UNKNOWN_HOST: &str = "unknown";

pub struct Names<'a> {
    report: &'a Report,
    told: BTreeSet<String>,
}

/// `None` if the name is blank. One that is cut ends in a hash of the whole, so that long names stay apart.
fn printable(name: &str) -> Option<String> {
    if check_name("name", name).is_ok() {
        return Some(name.to_owned());
    }
    let mut escaped = Escaped(name.as_bytes()).to_string();
    if escaped.len() > MAX_NAME_BYTES {
        let hash = format!("-{:.8}", Digest::of(name.as_bytes()));
        escaped.truncate(escaped.floor_char_boundary(MAX_NAME_BYTES - hash.len()));
        escaped += &hash;
    }
    Some(escaped).filter(|name| !name.trim().is_empty())
}

impl<'a> Names<'a> {
    pub fn new(report: &'a Report) -> Self {
        Self { report, told: BTreeSet::new() }
    }

    pub fn host(&mut self, foreign: &str) -> String {
        let mut name = printable(foreign).unwrap_or_else(|| UNKNOWN_HOST.to_owned());
        if check_actor_name("host name", &name).is_err() {
            name = format!("{}-host", name.trim());
        }
        if name != foreign {
            self.tell(format!(
                "a vault takes no host called {foreign:?}, so it becomes {name}; --as-host sets another"
            ));
        }
        name
    }

    pub fn tags(&mut self, foreign: &[String]) -> Vec<String> {
        let mut tags = Vec::new();
        for tag in foreign {
            match printable(tag) {
                None => self.tell("a blank tag is left out".to_owned()),
                Some(mended) if tags.contains(&mended) => {}
                Some(_) if tags.len() == MAX_TAGS => {
                    self.tell(format!("the tag {tag:?} is left out of a snapshot that has {MAX_TAGS} before it"));
                }
                Some(mended) => {
                    if mended != *tag {
                        self.tell(format!("a vault takes no tag {tag:?}, so it becomes {mended}"));
                    }
                    tags.push(mended);
                }
            }
        }
        tags
    }

    fn tell(&mut self, change: String) {
        if !self.told.contains(&change) {
            self.report.warn(&change);
            self.told.insert(change);
        }
    }
}
