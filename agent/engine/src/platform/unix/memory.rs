//! Keeping glibc's allocator from holding on to memory, and Linux from handing it out slowly.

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

/// Asks for pages of 2 MiB for memory that has not been touched yet. The system need not oblige.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn prefer_huge_pages<T>(memory: &mut [T]) {
    use nix::libc::{MADV_HUGEPAGE, madvise};

    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let start = memory.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE_BYTES);
    let length = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if length > 0 {
        // SAFETY: the range lies within `memory`, and the advice changes none of its contents.
        unsafe { madvise(start.add(skipped).cast(), length, MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub fn prefer_huge_pages<T>(_: &mut [T]) {}
