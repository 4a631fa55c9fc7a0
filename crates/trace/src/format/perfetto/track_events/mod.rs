//! Reads *track events*, the slices and counters that programs write through Perfetto's SDK, along with frames and
//! other events that are packets of their own.
//!
//! Each depends on all that its sequence wrote before it, and they are not in time order. So one walk (`walk`) turns
//! them into *resolved events* that stand alone (`resolved`), and writes those to a temporary file in chunks, which
//! `store` decodes and lists. `tracks`, `annotations`, `flows` and `frames` interpret the parts of a packet.
//!
//! A *sequence* is one writer's packets.

mod annotations;
mod flows;
mod frames;
mod resolved;
mod store;
mod tracks;
mod walk;

pub use self::store::TrackEvents;
