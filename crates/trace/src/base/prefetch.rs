//! Asking for memory ahead of its use, so that the wait for it overlaps other work.
//!
//! These are only hints, so an address may lie beyond its slice. A *line* is a cache line.

pub const LINE_BYTES: usize = 64;
/// Up to this many threads in a trace, their state stays in a core's cache, so prefetching it would only cost time.
pub const THREADS_IN_CACHE: usize = 1000;
/// The cache nearest to the core.
const NEAREST: i32 = 0;
/// How far ahead to prefetch: about as far as a sequential read gets while one line is on its way from another core.
const STREAM_AHEAD_BYTES: usize = 1024;

#[inline(always)]
fn lines(start: *const u8, bytes: usize) -> impl Iterator<Item = *const u8> {
    (0..bytes.div_ceil(LINE_BYTES)).map(move |line| start.wrapping_add(line * LINE_BYTES))
}

/// Prefetches the first `bytes` bytes of a value.
#[inline(always)]
pub fn start_of<Value: ?Sized>(value: &Value, bytes: usize) {
    lines(std::ptr::from_ref(value).cast(), bytes).for_each(branches::prefetch_read_data::<u8, NEAREST>);
}

#[inline(always)]
pub fn all_of<Value: ?Sized>(value: &Value) {
    // The value need not start where a line does, so it may reach into one more line.
    start_of(value, size_of_val(value) + LINE_BYTES.saturating_sub(align_of_val(value)));
}

/// Prefetches what a sequential read that has come to `value` will soon need. `step` is about how many bytes the read
/// advances between calls.
#[inline(always)]
pub fn after<Value: ?Sized>(value: &Value, step: usize) {
    let ahead = std::ptr::from_ref(value).cast::<u8>().wrapping_add(STREAM_AHEAD_BYTES);
    lines(ahead, step).for_each(branches::prefetch_read_data::<u8, NEAREST>);
}

/// Prefetches the place where the next push onto `items` goes.
#[inline(always)]
pub fn end_of<Item>(items: &[Item]) {
    branches::prefetch_write_data::<Item, NEAREST>(items.as_ptr_range().end);
}

/// Prefetches the room that pushes onto `items` will soon fill.
#[inline(always)]
pub fn room_after<Item>(items: &[Item]) {
    let ahead = items.as_ptr_range().end.cast::<u8>().wrapping_add(STREAM_AHEAD_BYTES);
    lines(ahead, size_of::<Item>()).for_each(branches::prefetch_write_data::<u8, NEAREST>);
}
