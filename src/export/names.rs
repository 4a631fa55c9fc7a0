//! Storing the names of a new recording's frames in it, so that it needs no binaries.

use std::fs::File;
use std::path::Path;

use runlane_analysis::filter::Filter;
use runlane_symbols::Symbolizer;
use runlane_trace::base::error::{Error, ErrorKind, Fallible};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::stored::{block, stacks_codec};
use runlane_trace::stream::{CacheUse, Trace};

use super::{CutSymbols, Export, stacks};

/// For a file that has no stacks of ours yet. If it fails, the file is as it was.
pub fn store_names(
    path: &Path,
    symbolizer: &Symbolizer,
    max_bytes: u64,
    monitor: &Monitor,
) -> Result<(), Error> {
    let file =
        File::options().read(true).write(true).open(path).map_err(|error| ErrorKind::from(error).at(path))?;
    // A save of marks waits for this. A file system without locks is no obstacle.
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
        let named =
            stacks::gather(&export, timeline.reach, &[], true)?.named.filter(|named| !named.is_empty());
        let Some((named, trailer)) = named.zip(trace.stored().replaceable_trailer()) else {
            return Ok(());
        };
        let block = [stacks_codec::encode_block(&named)?, block::encode_marks(&trace.marks())].concat();
        if block.len() as u64 > max_bytes {
            return Err(std::io::Error::from(std::io::ErrorKind::StorageFull).into());
        }
        Ok(runlane_trace::marks::replace_block(&file, trailer, &block)?)
    };
    store().map_err(|kind| kind.at(path))
}
