//! Starts the viewer: on a terminal for a trace, the demo or a comparison, or off screen for a snapshot.

use std::io::{self, BufRead, IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, anyhow, bail};

use super::args::{CompareArgs, DisplayArgs, SnapshotArgs, ViewArgs};
use super::code;
use super::progress::with_progress;
use super::session::{self, UsageError, print_message};
use crate::report::text::shell_path;
use crate::ui::{self, App, Colours, Options, SnapshotFormat, Theme};

const DEMO: &[u8] = include_bytes!("../../assets/shop.pftrace");

/// Builds the viewer's options from the flags and the environment.
pub fn options(path: &Path, display: DisplayArgs) -> Result<Options> {
    session::check_range_order(display.range.from, display.range.to)?;
    let mut theme = Theme::from_environment();
    theme.ascii = display.ascii;
    theme.light = theme.light || display.light;
    Ok(Options {
        range: display.range,
        filter: display.filter.unwrap_or_default(),
        tid: display.tid,
        at: display.at,
        theme,
        symbols: code::symbol_sources(&display.symbols.sources())?,
        ..Options::new(path)
    })
}

/// Checks that there is a terminal, then runs the viewer. `prepare` adjusts the app before it is first drawn.
fn show(options: Options, prepare: impl FnOnce(&mut App)) -> Result<()> {
    if !io::stdout().is_terminal() {
        let name = if options.is_demo { "TRACE".to_owned() } else { shell_path(&options.path) };
        bail!(
            "the viewer needs a terminal; without one, use `runlane snapshot {name}` for its screen, or `runlane info`, `threads` or `delays`"
        );
    }
    if options.path == Path::new("-") {
        if io::stdin().is_terminal() {
            bail!(UsageError("- reads a trace from a pipe, as in `perf script | runlane -`".to_owned()));
        }
        // Whatever feeds the pipe may first want the terminal, to ask for a password.
        io::stdin().lock().fill_buf()?;
    }
    run(|size| {
        let mut viewer = App::open(options, size);
        prepare(&mut viewer);
        viewer
    })
}

/// Runs the viewer until it quits, then prints its exit messages. `open` is given the terminal's size.
pub fn run(open: impl FnOnce((u16, u16)) -> App) -> Result<()> {
    let (outcome, exit_messages) = ui::run(open);
    for message in &exit_messages {
        print_message(message);
    }
    outcome.map_err(|reason| anyhow!(reason))
}

pub fn open(path: &Path, args: ViewArgs) -> Result<()> {
    if path != Path::new("-") && !path.exists() {
        bail!("{}: no such file or subcommand; `runlane --help` lists the subcommands", path.display());
    }
    show(Options { read_only: args.read_only, ..options(path, args.display)? }, |_| {})
}

/// Views a temporary copy of the built-in trace, so that marks can be saved.
pub fn demo(args: ViewArgs) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("shop.pftrace");
    std::fs::write(&path, DEMO)?;
    show(Options { read_only: args.read_only, is_demo: true, ..options(&path, args.display)? }, |_| {})
}

pub fn compare(args: CompareArgs) -> Result<()> {
    if args.threads.tid.is_some() && args.after.is_some() {
        bail!(UsageError(
            "ids change between runs, so choose the viewer's threads by name, with --filter".to_owned()
        ));
    }
    let filter = args.threads.filter.or(args.threads.tid.map(|tid| tid.to_string()));
    let options_for = |path: &Path| {
        options(
            path,
            DisplayArgs { filter: filter.clone(), symbols: args.symbols.clone(), ..DisplayArgs::default() },
        )
    };
    let after = args.after.as_deref().map(options_for).transpose()?;
    show(options_for(&args.before)?, |viewer| viewer.compare(after, args.marks))
}

pub fn snapshot(args: SnapshotArgs, out: &mut dyn Write) -> Result<()> {
    let mut options = options(&args.trace, args.display)?;
    options.theme.colours = match args.format {
        SnapshotFormat::Text => Colours::None,
        SnapshotFormat::Ansi if options.theme.colours == Colours::None => Colours::None,
        SnapshotFormat::Ansi | SnapshotFormat::Svg => Colours::Many,
    };
    let theme = options.theme;
    let mut viewer = App::open(options, args.size);
    // Wait until the viewer's background work is done.
    with_progress(&viewer.monitor(), || viewer.settle()).map_err(|reason| anyhow!(reason))?;
    viewer.inspect(|trace, timeline| session::print_notes_and_problems(trace, timeline.problems.list()));
    Ok(out.write_all(args.format.render(&viewer.frame(), theme).as_bytes())?)
}
