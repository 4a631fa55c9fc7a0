//! The last seconds of a recording, which a live view shows. They are kept in memory beside the file, so that showing
//! them costs the same however long the recording has become.

use std::io;
use std::time::Duration;

use parking_lot::Mutex;
use runlane_trace::format::perf::write::FileMetadata;

use super::window::{FlightWindow, WindowCopy};

const LENGTH: Duration = Duration::from_secs(10);
/// A busier recording keeps fewer seconds. This bounds the cost of each refresh.
const MAX_BYTES: usize = 6 << 20;

pub struct RecentRecords {
    window: Mutex<FlightWindow>,
    surround: FileMetadata,
}

impl RecentRecords {
    /// The arguments are those of [`FlightWindow::new`], and what a file has before and after its records.
    pub(super) fn new(
        lasting: Vec<u8>,
        listing: &[u8],
        is_of_machine: bool,
        surround: FileMetadata,
    ) -> RecentRecords {
        let window = FlightWindow::unjudged(LENGTH, MAX_BYTES, lasting, listing, is_of_machine);
        RecentRecords { window: Mutex::new(window), surround }
    }

    pub(super) fn add(&self, complete_until: u64, records: &[u8]) {
        self.window.lock().add(complete_until, records);
    }

    pub fn copy(&self) -> io::Result<WindowCopy> {
        WindowCopy::of(&self.window, &self.surround)
    }
}
