//! Works out where the files of a snapshot were.
//!
//! restic lists a snapshot's paths as absolute, but shapes its tree as they were typed: `restic backup docs` has `docs`
//! at the top, and `restic backup .` has what the folder held. A later backup of the same paths goes on with the series
//! only if the files are under those paths.
//!
//! A node *fits* at a path that is one of the snapshot's or lies in one. A folder also fits on the way to one, if all
//! that it holds fits.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use holdfast_engine::Result;
use holdfast_engine::tree::{Kind, TreePath};

use super::id::Id;
use super::node::{Body, Node, System};

/// Sorted by path. No entry lies in one that has a body.
type Entries = Vec<(TreePath, Node)>;

pub struct Placement {
    /// Sorted and distinct.
    pub paths: Vec<TreePath>,
    /// The sources, and the folders on the way to them, which have no body.
    pub entries: Entries,
    /// Whether the tree could not be matched with the paths, and so is as `restic restore` would lay it out.
    pub is_unmatched: bool,
}

/// `tops` are the nodes of the snapshot's top tree, and `read` gives those of any other.
pub fn place(
    paths: &[TreePath],
    system: System,
    tops: Vec<Node>,
    read: &mut dyn FnMut(Id) -> Result<Vec<Node>>,
) -> Result<Placement> {
    let mut tops = Vec::from_iter(tops.into_iter().map(|node| (path_at_top(&node.name, system), node)));
    let mut placer = Placer { sources: paths.iter().cloned().collect(), read };
    if let Some(entries) = placer.place(&tops)?.and_then(with_folders) {
        return Ok(Placement { paths: placer.sources.into_iter().collect(), entries, is_unmatched: false });
    }
    tops = with_folders(tops.clone())
        .unwrap_or_else(|| tops.into_iter().map(|(_, node)| (TreePath::root().join(&node.name), node)).collect());
    let is_source = |node: &Node| !is_on_the_way(node) && !matches!(node.body, Body::Refused(_));
    let mut paths = Vec::from_iter(tops.iter().filter(|(_, node)| is_source(node)).map(|(path, _)| path.clone()));
    if paths.is_empty() {
        paths.push(TreePath::root());
    }
    Ok(Placement { paths, entries: tops, is_unmatched: true })
}

/// On Windows, the top of an absolute path is a drive's letter in any case, or a whole `\\server\share`.
fn path_at_top(name: &[u8], system: System) -> TreePath {
    match (system, name) {
        (System::Windows, [letter]) => Some(TreePath::root().join(&[letter.to_ascii_uppercase()])),
        (System::Windows, _) => TreePath::from_windows(name).filter(|path| path.is_safe() && !path.is_root()),
        (System::Unix, _) => None,
    }
    .unwrap_or_else(|| TreePath::root().join(name))
}

struct Placer<'a> {
    sources: BTreeSet<TreePath>,
    read: &'a mut dyn FnMut(Id) -> Result<Vec<Node>>,
}

impl Placer<'_> {
    fn place(&mut self, tops: &Entries) -> Result<Option<Entries>> {
        let (Some(first), Some(last)) = (self.sources.first().cloned(), self.sources.last().cloned()) else {
            return Ok(None);
        };
        if !self.sources.iter().all(TreePath::is_safe) {
            return Ok(None);
        }
        if let Some(absolute) = self.fit(tops.clone())?.filter(|entries| !entries.is_empty()) {
            return Ok(Some(absolute));
        }
        // restic has replaced the bytes of a path that are not UTF-8, so it matches nothing.
        if self.sources.iter().any(|path| String::from_utf8_lossy(&path.to_slashes()).contains('\u{fffd}')) {
            return Ok(None);
        }
        let shared = Vec::from_iter(first.ancestors().filter(|folder| last.starts_with(folder)));
        for folder in shared.iter().rev() {
            if let Some(relative) = self.fit_all_in(folder, tops)? {
                return Ok(Some(relative));
            }
        }
        self.fit_each(tops)
    }

    /// For paths that were all given from one working folder.
    fn fit_all_in(&mut self, folder: &TreePath, tops: &Entries) -> Result<Option<Entries>> {
        let names = BTreeSet::from_iter(tops.iter().map(|(_, node)| &node.name[..]));
        if !self.sources.iter().all(|path| path.names_below(folder).next().is_none_or(|name| names.contains(name))) {
            return Ok(None);
        }
        let placed = self.fit(tops.iter().map(|(_, node)| (folder.join(&node.name), node.clone())).collect())?;
        Ok(placed.map(|entries| entries.into_iter().chain([(folder.clone(), Node::placeholder())]).collect()))
    }

    /// For a mix, such as `restic backup . ../data /etc`. The nodes that fit nowhere belong in the one path that is left.
    fn fit_each(&mut self, tops: &Entries) -> Result<Option<Entries>> {
        let mut by_name = HashMap::<Vec<u8>, BTreeSet<TreePath>>::new();
        for path in self.sources.iter().flat_map(TreePath::ancestors) {
            by_name.entry(path.name().to_vec()).or_default().insert(path);
        }
        let (mut placed, mut homeless) = (Entries::new(), Vec::new());
        for (absolute, node) in tops {
            let mut candidates = by_name.get(&node.name).cloned().unwrap_or_default();
            candidates.insert(absolute.clone());
            let mut found: Option<TreePath> = None;
            for candidate in candidates {
                if found.as_ref().is_some_and(|outer| candidate.starts_with(outer)) {
                    continue;
                }
                let Some(entries) = self.fit(vec![(candidate.clone(), node.clone())])? else { continue };
                if found.replace(candidate).is_some() {
                    return Ok(None);
                }
                placed.extend(entries);
            }
            if found.is_none() {
                homeless.push(node);
            }
        }
        if homeless.is_empty() {
            return Ok(Some(placed));
        }
        let whole = BTreeSet::from_iter(placed.iter().filter(|(_, node)| !is_on_the_way(node)).map(|(path, _)| path));
        let mut left = self.sources.iter().filter(|path| !path.ancestors().any(|path| whole.contains(&path)));
        let Some(folder) = left.next().filter(|folder| left.all(|path| path.starts_with(folder))) else {
            return Ok(None);
        };
        placed.extend(homeless.into_iter().map(|node| (folder.join(&node.name), node.clone())));
        Ok(Some(placed))
    }

    /// The entries that these nodes make, in no order, if each fits at its path.
    fn fit(&mut self, mut pending: Entries) -> Result<Option<Entries>> {
        let mut placed = Entries::new();
        while let Some((path, mut node)) = pending.pop() {
            if !path.ancestors().any(|path| self.sources.contains(&path)) {
                let leads_on = self.sources.range(&path..).next().is_some_and(|source| source.starts_with(&path));
                let (true, Body::Folder(tree)) = (leads_on, std::mem::replace(&mut node.body, Body::Nothing)) else {
                    return Ok(None);
                };
                pending.extend((self.read)(tree)?.into_iter().map(|child| (path.join(&child.name), child)));
            }
            placed.push((path, node));
        }
        Ok(Some(placed))
    }
}

fn is_on_the_way(node: &Node) -> bool {
    node.head.kind == Kind::Folder && node.body == Body::Nothing
}

/// Sorts the entries, and adds the folders that they imply. `None` if one would hide another.
fn with_folders(entries: Entries) -> Option<Entries> {
    let mut sorted = BTreeMap::<TreePath, Node>::new();
    for (path, node) in entries {
        match sorted.get(&path) {
            Some(other) if is_on_the_way(other) && is_on_the_way(&node) => {}
            Some(_) => return None,
            None => drop(sorted.insert(path, node)),
        }
    }
    for folder in BTreeSet::from_iter(sorted.keys().flat_map(|path| path.ancestors().skip(1))) {
        if !is_on_the_way(sorted.entry(folder).or_insert_with(Node::placeholder)) {
            return None;
        }
    }
    sorted.remove(&TreePath::root());
    Some(sorted.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::super::id::id_of;
    use super::*;

    /// The nodes of the folder `at`, in a tree that has these files.
    fn nodes_in(files: &[&str], at: &str) -> Vec<Node> {
        let below = files.iter().filter_map(|file| file.strip_prefix(at));
        let names = BTreeSet::from_iter(below.filter_map(|rest| rest.split_inclusive('/').next()));
        let node = |name: &str| {
            let mut node = Node { name: name.trim_end_matches('/').into(), ..Node::placeholder() };
            if name.ends_with('/') {
                node.body = Body::Folder(id_of(format!("{at}{name}").as_bytes()));
            } else {
                node.head.kind = Kind::Fifo;
            }
            node
        };
        names.into_iter().map(node).collect()
    }

    /// The entries that are not on the way, and `?` before them if the tree is unmatched.
    fn placed(paths: &str, files: &str) -> String {
        let files = Vec::from_iter(files.split_whitespace());
        let system = if paths.contains('\\') { System::Windows } else { System::Unix };
        let parse =
            |path: &str| TreePath::from_windows(path.as_bytes()).unwrap_or(TreePath::from_slashes(path.as_bytes()));
        let mut read = |id| {
            let mut folders = files.iter().flat_map(|file| file.match_indices('/').map(|(at, _)| &file[..=at]));
            Ok(nodes_in(&files, folders.find(|folder| id_of(folder.as_bytes()) == id).unwrap()))
        };
        let paths = Vec::from_iter(paths.split_whitespace().map(parse));
        let Placement { entries, is_unmatched, .. } = place(&paths, system, nodes_in(&files, ""), &mut read).unwrap();
        for (at, (path, _)) in entries.iter().enumerate() {
            assert!(path.parent().is_root() || entries[..at].iter().any(|(earlier, _)| *earlier == path.parent()));
        }
        let whole = entries.iter().filter(|(_, node)| !is_on_the_way(node)).map(|(path, _)| path.to_string());
        Vec::from_iter(is_unmatched.then(|| "?".to_owned()).into_iter().chain(whole)).join(" ")
    }

    #[test]
    fn a_tree_goes_under_its_paths_or_else_stays_as_it_is() {
        for (typed, paths, files, expected) in [
            ("/home/me /etc", "/home/me /etc", "home/me/a etc/b", "/etc /home/me"),
            ("/ /boot", "/ /boot", "boot/a etc/b", "/boot /etc"),
            ("/home /mnt/home", "/home /mnt/home", "home/a mnt/home/b", "/home /mnt/home"),
            ("docs", "/home/me/docs", "docs/a", "/home/me/docs"),
            ("me/docs", "/home/me/docs", "me/docs/a", "/home/me/docs"),
            (".", "/home/me", "a b/c", "/home/me/a /home/me/b"),
            (". with its own name in it", "/src/app", "app/a b", "/src/app/app /src/app/b"),
            ("data", "/data/data", "data/data/a data/b", "/data/data"),
            ("a sub/a", "/p/a /p/sub/a", "a sub/a", "/p/a /p/sub/a"),
            ("b ../o/x", "/w/a/b /w/o/x", "b/f o/x", "/w/a/b /w/o/x"),
            (". /etc", "/home/me /etc", "a etc/b", "/etc /home/me/a"),
            ("me /home/you", "/home/me /home/you", "me/a home/you/b", "/home/me /home/you"),
            ("drives and shares", r"c:\me \\nas\share\x", r"c/me/a \\nas\share/x/b", "/C/me /UNC/nas/share/x"),
            (". on Windows", r"C:\me", "a b", "/C/me/a /C/me/b"),
            ("data ../data", "/p/q/data /p/data", "data/a data-1/b", "? /data /data-1"),
            ("c /a", "/a/b/c /a", "c/x a/b/c/x", "? /a /c"),
            ("a path that is not UTF-8", "/home/\u{fffd}", "home/x/a", "? /home"),
            ("an unsafe path", "/a/../b", "x", "? /x"),
        ] {
            assert_eq!(placed(paths, files), expected, "{typed}");
        }
    }
}
