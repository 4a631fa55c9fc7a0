//! Choosing a fair sample of very many spans in one pass.

use std::hash::BuildHasher;

use runlane_trace::event::Time;
use rustc_hash::FxBuildHasher;

/// Whether a span that starts at `start` is in a sample of about one in `2.pow(thinning)`. A thinner sample is a
/// subset of a thicker one. The choice is by a hash, since taking every nth would be fooled by work that repeats.
#[inline]
pub fn is_sampled(start: Time, thinning: u32) -> bool {
    let hash = FxBuildHasher.hash_one(start);
    // The low bits decide, so fold the high bits into them and hash again. About one hash in `2.pow(thinning)` ends in
    // that many zero bits.
    FxBuildHasher.hash_one(hash ^ hash >> 29).trailing_zeros() >= thinning
}
