//! Keeping glibc's allocator from holding on to memory.

/// By default each thread has a heap of its own, which keeps the megabytes that were last freed into it. Many threads
/// take turns with such buffers here, so sharing few heaps both reuses them and saves faulting in new pages.
/// Call it before any thread starts, since a heap that has been made stays in use.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub fn share_heaps(busy_threads: usize) {
    use nix::libc::{M_ARENA_MAX, M_MMAP_THRESHOLD, M_TRIM_THRESHOLD, c_int, mallopt};

    let heaps = (busy_threads / 2).clamp(1, 64) as c_int;
    for (option, value) in [(M_ARENA_MAX, heaps), (M_MMAP_THRESHOLD, 24 << 20), (M_TRIM_THRESHOLD, 48 << 20)] {
        // SAFETY: the call takes two integers, and locks what it changes.
        unsafe { mallopt(option, value) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn share_heaps(_: usize) {}
