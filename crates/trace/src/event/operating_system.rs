//! The operating system that a trace was recorded on.

use serde::{Deserialize, Serialize};

/// Decides what priorities, thread ids and wait reasons mean, and which recorder to recommend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OperatingSystem {
    /// A kernel that runlane knows nothing about. Its priorities are shown as plain numbers.
    Other,
    #[default]
    Linux,
    Windows,
}
