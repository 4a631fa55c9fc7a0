//! Where an export goes, and the checks that keep it from harming a file.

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
use super::name::{Name, Packing};

pub struct Target {
    pub path: PathBuf,
    format: Option<ExportFormat>,
    name: Name,
    place: Place,
    may_replace: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// It appears whole or not at all.
    File,
    StandardOutput,
    /// Such as `/dev/fd/3`. The file behind it is the shell's, so it is added to and never replaced.
    Descriptor,
}

/// Opening anything but a regular file could wait for ever.
fn handle_of(path: &Path) -> Option<Handle> {
    Handle::from_path(Some(path).filter(|path| path.is_file())?).ok()
}

fn place_of(path: &Path) -> Place {
    let is_descriptor = |path: &Path| {
        let is_in_proc =
            path.starts_with("/proc") && path.parent().is_some_and(|folder| folder.ends_with("fd"));
        is_in_proc || path.starts_with("/dev/fd") || path == Path::new("/dev/stderr")
    };
    let is_redirected_here =
        || handle_of(path).is_some_and(|file| Handle::stdout().is_ok_and(|out| out == file));
    if path == Path::new("-") || path == Path::new("/dev/stdout") || is_redirected_here() {
        Place::StandardOutput
    } else if is_descriptor(path) || fs::read_link(path).is_ok_and(|target| is_descriptor(&target)) {
        Place::Descriptor
    } else {
        Place::File
    }
}

impl Target {
    /// Makes the checks that need no trace. Without a `format`, the name picks one.
    pub fn new(path: &Path, format: Option<ExportFormat>, may_replace: bool) -> Result<Target, Error> {
        let target = Target {
            path: path.to_owned(),
            format,
            name: Name::of(path),
            place: place_of(path),
            may_replace,
        };
        if target.name.packings.len() > limits::ARCHIVE_DEPTH {
            return Err(target.refusal("the name asks for more archives within archives than runlane opens"));
        }
        let is_table = matches!(target.format(), ExportFormat::Csv | ExportFormat::Json);
        match target.place {
            Place::File if path.exists() && !path.is_file() => {
                Err(target.refusal("this is not a regular file; name one to write, or - for standard output"))
            }
            Place::StandardOutput if io::stdout().is_terminal() && !is_table => {
                Err(target.refusal("a trace is not for a terminal; redirect it, or name a file"))
            }
            _ => Ok(target),
        }
    }

    pub fn format(&self) -> ExportFormat {
        self.format.unwrap_or(self.name.format())
    }

    pub fn is_file(&self) -> bool {
        self.place == Place::File
    }

    pub(super) fn refusal(&self, reason: &str) -> Error {
        ErrorKind::Io(io::Error::new(io::ErrorKind::InvalidInput, reason)).at(&self.path)
    }

    fn handle(&self) -> Option<Handle> {
        match self.place {
            Place::StandardOutput => {
                Handle::stdout().ok().filter(|out| out.as_file().metadata().is_ok_and(|out| out.is_file()))
            }
            Place::File | Place::Descriptor => handle_of(&self.path),
        }
    }

    /// Refuses to write into the trace, or into `copy`, which has its marks.
    pub fn check(&self, trace: &Trace, copy: Option<&Path>) -> Result<(), Error> {
        let is_the_trace = |file: Handle| trace.is_stored_in(&file) || copy.and_then(handle_of) == Some(file);
        if self.handle().is_some_and(is_the_trace) {
            return Err(
                self.refusal("this is the trace itself, which an export never replaces; choose another name")
            );
        }
        if self.is_file() && self.path.exists() && !self.may_replace {
            return Err(self.refusal("the file exists; choose another name, or export with --force"));
        }
        match self.name.objection(trace.content.format.extension) {
            Some(reason) if self.format.is_none() => Err(self.refusal(&reason)),
            _ => Ok(()),
        }
    }

    /// Packs and delivers what `write` makes. Nothing arrives unless it succeeds.
    pub(super) fn receive(
        &self,
        trace: &Trace,
        write: impl FnOnce(&mut Output) -> Fallible<()>,
    ) -> Fallible<()> {
        if self.is_file() {
            let destination = fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
            let replaced =
                File::open(&destination).or_else(|_| File::options().append(true).open(&destination));
            let mut sources = vec![trace.named_file()];
            sources.extend(replaced.iter().map(|file| NamedFile { file, path: &destination }));
            let mut file = NewFile::create(&destination, &sources)?;
            drop(replaced);
            self.pack(&self.name.packings, &mut file.out, write)?;
            return Ok(file.commit(self.may_replace)?);
        }
        // Cutters go back to fill in their headers, which a pipe does not allow.
        let mut content = BufWriter::new(tempfile::tempfile()?);
        self.pack(&self.name.packings, &mut content, write)?;
        let mut out: Box<dyn Write> = match self.place {
            Place::Descriptor => Box::new(File::options().append(true).open(&self.path)?),
            _ => Box::new(io::stdout().lock()),
        };
        Source::written(content)?.copy_all(&mut out)?;
        Ok(out.flush()?)
    }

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
