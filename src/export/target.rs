//! Where an export goes, and the checks that keep it from overwriting a file by accident.
//!
//! A target's *packings* are the layers of compression and archiving that its name asks for, as in `.tar.gz`.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use runlane_trace::base::error::{Error, ErrorKind, Fallible};
use runlane_trace::base::limits;
use runlane_trace::format::reader::Output;
use runlane_trace::os::access::NamedFile;
use runlane_trace::os::safe_file::NewFile;
use runlane_trace::os::source::Source;
use runlane_trace::stream::Trace;
use same_file::Handle;

use super::ExportFormat;
use super::file_name::{ExportName, Packing};

/// The destination of an export, with its format and packing.
pub struct ExportTarget {
    pub path: PathBuf,
    /// The format that the user asked for. Without one, the file name decides.
    format: Option<ExportFormat>,
    name: ExportName,
    kind: DestinationKind,
    may_replace: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum DestinationKind {
    /// A regular file, which appears whole or not at all.
    File,
    StandardOutput,
    /// A path such as `/dev/fd/3`. The shell opened the file behind it, so it is appended to and never replaced.
    Descriptor,
}

/// Identifies the regular file at `path`. Opening anything else, such as a FIFO, could block for ever.
fn handle_of(path: &Path) -> Option<Handle> {
    if path.is_file() { Handle::from_path(path).ok() } else { None }
}

fn classify(path: &Path) -> DestinationKind {
    let is_descriptor = |path: &Path| {
        let is_in_proc =
            path.starts_with("/proc") && path.parent().is_some_and(|folder| folder.ends_with("fd"));
        is_in_proc || path.starts_with("/dev/fd") || path == Path::new("/dev/stderr")
    };
    let is_redirected_stdout =
        || handle_of(path).is_some_and(|file| Handle::stdout().is_ok_and(|out| out == file));
    if path == Path::new("-") || path == Path::new("/dev/stdout") || is_redirected_stdout() {
        DestinationKind::StandardOutput
    } else if is_descriptor(path) || fs::read_link(path).is_ok_and(|target| is_descriptor(&target)) {
        DestinationKind::Descriptor
    } else {
        DestinationKind::File
    }
}

impl ExportTarget {
    /// Makes the checks that need no trace. Without a `format`, the file name picks one.
    pub fn new(path: &Path, format: Option<ExportFormat>, may_replace: bool) -> Result<ExportTarget, Error> {
        let target = ExportTarget {
            path: path.to_owned(),
            format,
            name: ExportName::parse(path),
            kind: classify(path),
            may_replace,
        };
        if target.name.packings.len() > limits::ARCHIVE_DEPTH {
            return Err(
                target.rejection("the name asks for more archives within archives than runlane opens")
            );
        }
        let is_table = matches!(target.format(), ExportFormat::Csv | ExportFormat::Json);
        match target.kind {
            DestinationKind::File if path.exists() && !path.is_file() => {
                Err(target
                    .rejection("this is not a regular file; name one to write, or - for standard output"))
            }
            DestinationKind::StandardOutput if io::stdout().is_terminal() && !is_table => {
                Err(target.rejection("a trace cannot be written to a terminal; redirect it, or name a file"))
            }
            _ => Ok(target),
        }
    }

    pub fn format(&self) -> ExportFormat {
        self.format.unwrap_or(self.name.format())
    }

    /// The format in which `trace` is written. A JSON trace has no intervals, so a name in `.json` asks for a cut of it.
    pub fn format_for(&self, trace: &Trace) -> ExportFormat {
        let has_its_extension = self.name.extension == trace.content.format.extension;
        if self.format.is_none() && has_its_extension { ExportFormat::Native } else { self.format() }
    }

    pub fn is_file(&self) -> bool {
        self.kind == DestinationKind::File
    }

    pub(super) fn rejection(&self, reason: &str) -> Error {
        ErrorKind::Io(io::Error::new(io::ErrorKind::InvalidInput, reason)).at(&self.path)
    }

    /// The regular file that would be written to, if it already exists.
    fn handle(&self) -> Option<Handle> {
        match self.kind {
            DestinationKind::StandardOutput => {
                Handle::stdout().ok().filter(|out| out.as_file().metadata().is_ok_and(|out| out.is_file()))
            }
            DestinationKind::File | DestinationKind::Descriptor => handle_of(&self.path),
        }
    }

    /// Fails if the target is `trace` or `other_trace`, exists and may not be replaced, or has an unsuitable name.
    /// `other_trace` is a baseline, or the copy that holds the trace's marks.
    pub fn check(&self, trace: &Trace, other_trace: Option<&Path>) -> Result<(), Error> {
        let is_the_trace =
            |file: Handle| trace.is_stored_in(&file) || other_trace.and_then(handle_of) == Some(file);
        if self.handle().is_some_and(is_the_trace) {
            return Err(self
                .rejection("this is the trace itself, which an export never replaces; choose another name"));
        }
        if self.is_file() && self.path.exists() && !self.may_replace {
            return Err(self.rejection("the file exists; choose another name, or export with --force"));
        }
        match self.name.why_unsuitable(trace.content.format.extension) {
            // The name matters only if it is what chooses the format.
            Some(reason) if self.format.is_none() => Err(self.rejection(&reason)),
            _ => Ok(()),
        }
    }

    /// Packs what `write` produces and delivers it to the target. Nothing is delivered unless `write` succeeds.
    pub(super) fn write_with(
        &self,
        trace: &Trace,
        write: impl FnOnce(&mut Output) -> Fallible<()>,
    ) -> Fallible<()> {
        if self.is_file() {
            let destination = fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
            // The new file gets permissions no wider than the trace's, or than those of the file that it replaces.
            let replaced =
                File::open(&destination).or_else(|_| File::options().append(true).open(&destination));
            let mut sources = vec![trace.named_file()];
            if let Ok(file) = &replaced {
                sources.push(NamedFile { file, path: &destination });
            }
            let mut file = NewFile::create(&destination, &sources)?;
            drop(replaced);
            self.pack(&self.name.packings, &mut file.out, write)?;
            return Ok(file.commit(self.may_replace)?);
        }
        // The formats' writers seek back to fill in their headers, which a pipe does not allow.
        let mut content = BufWriter::new(tempfile::tempfile()?);
        self.pack(&self.name.packings, &mut content, write)?;
        let mut out: Box<dyn Write> = match self.kind {
            DestinationKind::Descriptor => Box::new(File::options().append(true).open(&self.path)?),
            _ => Box::new(io::stdout().lock()),
        };
        Source::written(content)?.copy_all(&mut out)?;
        Ok(out.flush()?)
    }

    /// Writes what `write` produces to `out`, wrapped in `packings`, outermost first.
    fn pack(
        &self,
        packings: &[Packing],
        out: &mut Output,
        write: impl FnOnce(&mut Output) -> Fallible<()>,
    ) -> Fallible<()> {
        let Some((outermost, inner)) = packings.split_first() else { return write(out) };
        let mut content = BufWriter::new(tempfile::tempfile()?);
        self.pack(inner, &mut content, write)?;
        let content = Source::written(content)?;
        match outermost {
            Packing::Compressed(codec) => codec.pack(&content, out)?,
            Packing::Archived(archive) => archive.pack(&self.name.inner, &content, out)?,
        }
        Ok(())
    }
}
