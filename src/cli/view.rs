//! Starting the viewer, on a terminal or for a snapshot.

use std::io::{self, BufRead, IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, anyhow, bail};

use super::args::{CompareArgs, LookArgs, SnapshotArgs, ViewArgs};
use super::code;
use super::progress::with_progress;
use super::session::{self, Usage, tell};
use crate::report::text::shell_path;
use crate::ui::{self, App, Colours, Options, SnapshotFormat, Theme};

const DEMO: &[u8] = include_bytes!("../../assets/shop.pftrace");

pub fn options(path: &Path, look: LookArgs) -> Result<Options> {
    session::check_order(look.range.from, look.range.to)?;
    let mut theme = Theme::from_environment();
    theme.ascii = look.ascii;
    theme.light = theme.light || look.light;
    Ok(Options {
        range: look.range,
        filter: look.filter.unwrap_or_default(),
        tid: look.tid,
        at: look.at,
        theme,
        symbols: code::sources(&look.symbols.sources())?,
        ..Options::new(path)
    })
}

fn show(options: Options, prepare: impl FnOnce(&mut App)) -> Result<()> {
    if !io::stdout().is_terminal() {
        let name = if options.is_demo { "TRACE".to_owned() } else { shell_path(&options.path) };
        bail!(
            "the viewer needs a terminal; without one, use `runlane snapshot {name}` for its screen, or `runlane info`, `threads` or `delays`"
        );
    }
    if options.path == Path::new("-") {
        if io::stdin().is_terminal() {
            bail!(Usage("- reads a trace from a pipe, as in `perf script | runlane -`".to_owned()));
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

/// `open` is given the terminal's size.
pub fn run(open: impl FnOnce((u16, u16)) -> App) -> Result<()> {
    let (outcome, parting_words) = ui::run(open);
    parting_words.iter().for_each(|words| tell(words));
    outcome.map_err(|reason| anyhow!(reason))
}

pub fn open(path: &Path, args: ViewArgs) -> Result<()> {
    if path != Path::new("-") && !path.exists() {
        bail!("{}: no such file or subcommand; `runlane --help` lists the subcommands", path.display());
    }
    show(Options { read_only: args.read_only, ..options(path, args.look)? }, |_| {})
}

pub fn demo(args: ViewArgs) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("shop.pftrace");
    std::fs::write(&path, DEMO)?;
    show(Options { read_only: args.read_only, is_demo: true, ..options(&path, args.look)? }, |_| {})
}

pub fn compare(args: CompareArgs) -> Result<()> {
    if args.who.tid.is_some() && args.after.is_some() {
        bail!(Usage(
            "ids change between runs, so choose the viewer's threads by name, with --filter".to_owned()
        ));
    }
    let filter = args.who.filter.or(args.who.tid.map(|tid| tid.to_string()));
    let side = |path: &Path| {
        options(
            path,
            LookArgs { filter: filter.clone(), symbols: args.symbols.clone(), ..LookArgs::default() },
        )
    };
    let after = args.after.as_deref().map(side).transpose()?;
    show(side(&args.before)?, |viewer| viewer.compare(after, args.marks))
}

pub fn snapshot(args: SnapshotArgs, out: &mut dyn Write) -> Result<()> {
    let mut options = options(&args.trace, args.look)?;
    options.theme.colours = match args.format {
        SnapshotFormat::Text => Colours::None,
        SnapshotFormat::Ansi if options.theme.colours == Colours::None => Colours::None,
        SnapshotFormat::Ansi | SnapshotFormat::Svg => Colours::Many,
    };
    let theme = options.theme;
    let mut viewer = App::open(options, args.size);
    with_progress(&viewer.monitor(), || viewer.settle()).map_err(|reason| anyhow!(reason))?;
    viewer.inspect(|trace, timeline| session::warn(trace, timeline.problems.list()));
    Ok(out.write_all(args.format.render(&viewer.frame(), theme).as_bytes())?)
}
