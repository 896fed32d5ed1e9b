//! A stream, such as a database dump, saved as one file.

use super::read::head_above;
use super::{Feed, Input, Source};
use crate::tree::{Head, Kind, Meta, Time, TreePath};
use crate::{Result, platform};

pub struct Stream {
    /// Not the root.
    pub path: TreePath,
    pub input: Input,
}

impl Source for Stream {
    fn paths(&self) -> Vec<TreePath> {
        vec![self.path.clone()]
    }

    fn feed(&mut self, feed: &mut Feed) -> Result<()> {
        let ((uid, gid), owners) = (platform::own_ids(), &feed.run.owners);
        let (user, group) = (owners.user(uid), owners.group(gid));
        let meta = Meta { mode: 0o600, uid, gid, user, group, mtime: Time::now(), ..Meta::default() };
        let mut folder = TreePath::root();
        for name in self.path.parent().names() {
            folder = folder.join(name);
            // A restore in place gives the real folder this owner and mode.
            let above = match platform::stat_path(&platform::local_path(&folder)) {
                Ok(stat) if stat.kind == Kind::Folder => head_above(&feed.run, &folder, &stat),
                _ => Head::placeholder(),
            };
            feed.entry(folder.clone(), above)?;
        }
        feed.begin(self.path.clone(), Head { kind: Kind::File, meta }, None)?;
        let reading = self.input.open(&feed.run).map_err(|cause| self.input.failure(&feed.run, cause))?;
        match feed.contents(reading)?.map_err(|cause| self.input.failure(&feed.run, cause))? {
            0 => self.input.refuse_empty(),
            _ => feed.end(),
        }
    }

    fn can_repeat(&self) -> bool {
        false
    }
}
