//! Keeps a cold disk busy. A worker reads one small file at a time, and would wait for the disk at each.

use crate::platform::{self, Dir, Stat};

/// Asking the system takes a little time, so it is asked only at every so many calls.
const CALLS_PER_LOOK: u32 = 16;
/// How many looks must find nothing read, before all is taken to be in memory again.
const QUIET_LOOKS: u32 = 4;

/// Tells whether this process has been reading from a disk lately. When all is in memory, reading ahead is a waste.
pub struct DiskWatch {
    blocks_read: u64,
    calls: u32,
    quiet_looks: u32,
}

impl DiskWatch {
    /// `None` where the system does not say.
    pub fn new() -> Option<Self> {
        platform::own_usage().map(|usage| Self { blocks_read: usage.blocks_read, calls: 0, quiet_looks: QUIET_LOOKS })
    }

    pub fn is_cold(&mut self) -> bool {
        self.is_cold_given(|| platform::own_usage().map_or(0, |usage| usage.blocks_read))
    }

    fn is_cold_given(&mut self, blocks_read: impl FnOnce() -> u64) -> bool {
        if self.calls == 0 {
            let before = std::mem::replace(&mut self.blocks_read, blocks_read());
            self.quiet_looks = if self.blocks_read > before { 0 } else { self.quiet_looks.saturating_add(1) };
        }
        self.calls = (self.calls + 1) % CALLS_PER_LOOK;
        self.quiet_looks < QUIET_LOOKS
    }
}

/// Has the system fetch small files while they wait for a worker. It can then put the reads in the order that suits the
/// disk.
pub struct FileFetcher {
    watch: DiskWatch,
    /// The last file's device, and whether that is a disk of this machine. A file server would be slow to open each
    /// file once more.
    device: Option<(u64, bool)>,
}

impl FileFetcher {
    pub fn new() -> Option<Self> {
        DiskWatch::new().map(|watch| Self { watch, device: None })
    }

    pub fn expect(&mut self, dir: &Dir, name: &[u8], stat: &Stat) {
        if stat.stamp.size == 0 || !self.watch.is_cold() {
            return;
        }
        self.device.take_if(|(device, _)| *device != stat.device);
        let (_, is_local) = *self.device.get_or_insert_with(|| (stat.device, dir.is_on_local_disk()));
        if is_local {
            dir.read_ahead(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_is_cold_from_a_read_until_it_has_been_quiet_for_a_while() {
        let mut watch = DiskWatch { blocks_read: 5, calls: 0, quiet_looks: QUIET_LOOKS };
        let mut cold_calls = |blocks_read| (0..160).filter(|_| watch.is_cold_given(|| blocks_read)).count();
        assert_eq!([5, 6, 6, 7].map(&mut cold_calls), [0, 64, 0, 64]);
    }
}
