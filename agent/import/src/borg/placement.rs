//! Which paths an archive is a backup of. Borg stores them without a leading slash, whether or not they had one.

use holdfast_engine::Result;
use holdfast_engine::tree::TreePath;

use super::dump::Description;
use super::items::Items;

pub struct Placement {
    /// Where the archive's top goes in the snapshot.
    top: TreePath,
    /// The sources in the snapshot, sorted.
    pub paths: Vec<TreePath>,
    /// The sources were relative to a folder that is not known.
    pub is_adrift: bool,
}

impl Placement {
    /// `given` is where the user wants the archive's top.
    pub fn of(description: &Description, items: &Items, given: Option<&TreePath>) -> Result<Self> {
        let words = Vec::from_iter(description.cmdline.iter().map(|word| word.to_bytes()));
        let mut sources = items.outermost()?;
        let is_named = |source: &TreePath, as_absolute: bool| {
            let is_path = |word: &&Vec<u8>| !word.is_empty() && word.starts_with(b"/") == as_absolute;
            words.iter().filter(is_path).any(|word| TreePath::from_slashes(word) == *source)
        };
        let are_relative = sources.iter().all(|source| is_named(source, false) && !is_named(source, true));
        let folder = description.cwd.as_ref().filter(|_| are_relative && description.recreate_cmdline.is_none());
        let top = given.cloned().or(folder.map(|folder| folder.to_path()).filter(TreePath::is_safe));

        // A source may lie in another, as /home does in / when each is a file system. What follows an option may be its
        // value, and the paths come after the archive's name.
        let from_name = words.iter().position(|word| word.windows(2).any(|pair| pair == b"::")).unwrap_or(words.len());
        for pair in words[from_name..].windows(2).filter(|pair| !pair[0].starts_with(b"-") || pair[0].contains(&b'=')) {
            let path = TreePath::from_slashes(&pair[1]);
            if pair[1].starts_with(b"/") && items.has(&path)? {
                sources.push(path);
            }
        }
        sources.retain(TreePath::is_safe);
        sources.sort();
        sources.dedup();
        let is_adrift = are_relative && top.is_none() && !sources.is_empty();
        let mut placement = Self { top: top.unwrap_or_default(), paths: Vec::new(), is_adrift };
        placement.paths = sources.iter().map(|source| placement.in_snapshot(source)).collect();
        Ok(placement)
    }

    pub fn in_snapshot(&self, path: &TreePath) -> TreePath {
        TreePath::from_names(self.top.names().chain(path.names()))
    }
}
