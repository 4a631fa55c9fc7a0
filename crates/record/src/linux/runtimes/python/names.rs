//! Turns py-spy's frames into the recorder's, and tells the user's files from libraries'.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use py_spy::Frame;
use runlane_trace::stacks::{COLLECTING_FRAME, Language, SourceOrigin};

use crate::linux::runtimes::frames::{FrameTable, SourceFrame};
use crate::linux::runtimes::host::{Host, file_name};

const PACKAGE_FOLDERS: [&str; 2] = ["/site-packages/", "/dist-packages/"];

pub struct FrameNames {
    frames: Arc<FrameTable>,
    /// Before 3.9, a script's path is as it was typed.
    working_folder: PathBuf,
    /// If the program is itself an installed package, as a formatter is, then that package is the user's code.
    main_package: Option<String>,
}

/// The part of a path below the folder of installed packages.
fn in_packages(path: &str) -> Option<&str> {
    PACKAGE_FOLDERS.iter().find_map(|folder| Some(path.rsplit_once(folder)?.1))
}

fn in_standard_library(path: &str) -> Option<&str> {
    if let Some(frozen) = path.strip_prefix("<frozen ") {
        return frozen.strip_suffix('>');
    }
    let (_, from_version) =
        ["/lib/python3", "/lib64/python3"].iter().find_map(|folder| path.rsplit_once(folder))?;
    Some(from_version.split_once('/')?.1)
}

fn top_package(path_in_packages: &str) -> &str {
    path_in_packages.split(['/', '.']).next().unwrap_or_default()
}

/// The name that a library's file is imported by.
fn dotted(path: &str) -> String {
    path.trim_end_matches(".py").trim_end_matches("/__init__").replace('/', ".")
}

/// The name of one of the user's files. All packages have an `__init__.py`, so that goes by its folder.
fn own_module(path: &str) -> String {
    file_name(Path::new(path.trim_end_matches("/__init__.py")))
}

impl FrameNames {
    pub fn new(host: &Host) -> FrameNames {
        FrameNames {
            frames: Arc::clone(&host.runtimes.frames),
            working_folder: host.working_folder(),
            main_package: None,
        }
    }

    /// Notes the package that a launcher in a `bin` folder, or `python -m`, goes straight into.
    fn find_main_package(&mut self, frames: &[Frame]) {
        let is_script = |path: &str| Path::new(path).parent().is_some_and(|folder| folder.ends_with("bin"));
        let is_launcher = |path: &str| {
            let standard = in_standard_library(path).filter(|_| in_packages(path).is_none()).map(dotted);
            is_script(path)
                || standard.is_some_and(|module| module == "runpy" || module.starts_with("importlib"))
        };
        let Some(outermost) = frames.last().map(|frame| frame.filename.as_str()) else { return };
        let Some(first) = frames.iter().rev().find(|frame| !is_launcher(&frame.filename)) else { return };
        // Other stacks are another thread's, or those of the start-up hooks that any installed package may have.
        let is_main_program = is_script(outermost)
            || first.name == "<module>"
                && in_standard_library(outermost).is_some_and(|own| dotted(own) == "runpy");
        if is_main_program {
            self.main_package =
                Some(in_packages(&first.filename).map(top_package).unwrap_or_default().to_owned());
        }
    }

    fn source_frame(&self, frame: &Frame) -> SourceFrame {
        let path = frame.filename.as_str();
        let (is_library, module) = match (in_packages(path), in_standard_library(path)) {
            (Some(rest), _) => (self.main_package.as_deref() != Some(top_package(rest)), dotted(rest)),
            (None, Some(rest)) => (true, dotted(rest)),
            (None, None) => (false, own_module(path)),
        };
        let has_a_file = !path.starts_with('<');
        SourceFrame {
            origin: SourceOrigin { language: Language::Python, is_library },
            module,
            function: frame.name.clone(),
            file: if has_a_file {
                self.working_folder.join(path).to_string_lossy().into_owned()
            } else {
                path.to_owned()
            },
            line: u32::try_from(frame.line).unwrap_or(0),
        }
    }

    /// The made-up addresses of `frames`, innermost first.
    pub fn addresses(&mut self, frames: &[Frame], is_collecting: bool) -> Vec<u64> {
        if self.main_package.is_none() {
            self.find_main_package(frames);
        }
        let collecting = is_collecting.then(|| SourceFrame::of_runtime(Language::Python, COLLECTING_FRAME));
        let all = collecting.into_iter().chain(frames.iter().map(|frame| self.source_frame(frame)));
        all.map(|frame| self.frames.address_of(frame)).collect()
    }
}
