//! How much one connection may have under way. A client that asks for more is not read until there is room.

use std::sync::{Condvar, Mutex, PoisonError};

use holdfast_plumbing::lock;

const MAX_REQUESTS: usize = 16;
/// One more request is read while no more than this is held, so the most in memory is this and one pack.
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
struct Held {
    requests: usize,
    bytes: usize,
}

#[derive(Default)]
pub struct Workload {
    held: Mutex<Held>,
    freed: Condvar,
}

/// One request's part of the workload, until it is dropped.
pub struct Share<'a> {
    workload: &'a Workload,
    bytes: usize,
}

impl Workload {
    pub fn wait_for_room(&self) {
        let is_full = |held: &mut Held| held.requests >= MAX_REQUESTS || held.bytes > MAX_BYTES;
        drop(self.freed.wait_while(lock(&self.held), is_full).unwrap_or_else(PoisonError::into_inner));
    }

    pub fn add(&self, bytes: usize) -> Share<'_> {
        let mut held = lock(&self.held);
        held.requests += 1;
        held.bytes += bytes;
        Share { workload: self, bytes }
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        let mut held = lock(&self.workload.held);
        held.requests -= 1;
        held.bytes -= self.bytes;
        self.workload.freed.notify_all();
    }
}
