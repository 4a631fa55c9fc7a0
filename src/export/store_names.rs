//! Stores function names in a new recording, so that it can be read without the binaries.
//!
//! The names go into a *block*, a piece of runlane's own data in the trace file. The stacks are gathered as for an
//! export, or *cut*, of the whole trace: of the timeline's `reach`, which runs from its first event to its last.

use std::fs::File;
use std::path::Path;

use runlane_analysis::filter::Filter;
use runlane_symbols::Symbolizer;
use runlane_trace::base::error::{Error, ErrorKind, Fallible};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::stored::{block, stacks_codec};
use runlane_trace::stream::{CacheUse, Trace};

use super::{CutSymbols, Export, stacks};

/// Symbolizes all stacks of the trace at `path`, and stores them in it.
///
/// The file must not have a block of stacks from runlane yet. Fails if the blocks would exceed `max_bytes`. After a
/// failure, the file is unchanged.
pub fn store_names(
    path: &Path,
    symbolizer: &Symbolizer,
    max_bytes: u64,
    monitor: &Monitor,
) -> Result<(), Error> {
    let file =
        File::options().read(true).write(true).open(path).map_err(|error| ErrorKind::from(error).at(path))?;
    // The lock makes a concurrent save of marks wait. On a file system without locks, go on without it.
    let _ = file.lock();
    let trace = Trace::open_with(path, CacheUse::Never, monitor)?;
    let timeline = runlane_model::load::load(&trace, monitor)?;
    let symbols = CutSymbols { symbolizer, are_stored: true };
    let export = Export {
        trace: &trace,
        timeline: &timeline,
        marks: &[],
        span: timeline.reach,
        filter: &Filter::default(),
        symbols,
        monitor,
    };
    let store = || -> Fallible<()> {
        let intervals_outside = &[];
        let wants_names = true;
        let gathered = stacks::gather(&export, timeline.reach, intervals_outside, wants_names)?;
        let Some(named) = gathered.named.filter(|named| !named.is_empty()) else { return Ok(()) };
        // The trailer is the end of the file, where runlane's blocks lie. Its own recordings always have room there.
        let Some(trailer) = trace.stored().replaceable_trailer() else { return Ok(()) };
        let block = [stacks_codec::encode_block(&named)?, block::encode_marks(&trace.marks())].concat();
        if block.len() as u64 > max_bytes {
            return Err(std::io::Error::from(std::io::ErrorKind::StorageFull).into());
        }
        Ok(runlane_trace::marks::replace_block(&file, trailer, &block)?)
    };
    store().map_err(|kind| kind.at(path))
}
