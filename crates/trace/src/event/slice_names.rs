//! The names that readers give to slices and tracks, and by which analysis knows them. Cuts store them, so they never
//! change.

/// The track of when Android expected each frame.
pub const EXPECTED_FRAMES: &str = "Expected Timeline";
/// The track of when each frame was in fact drawn.
pub const ACTUAL_FRAMES: &str = "Actual Timeline";

// What an actual frame's argument `jank` may list.
pub const APP_MISSED: &str = "app missed its deadline";
pub const COMPOSITOR_CPU: &str = "compositor CPU";
pub const COMPOSITOR_GPU: &str = "compositor GPU";

/// A Windows program hands over a frame.
pub const PRESENT: &str = "Direct3D Present";
/// A runtime's threads are stopped for its garbage collector.
pub const GC_PAUSE: &str = "GC pause";
