//! The integration tests, in one program so that they link once.
//!
//! The ignored ones need the traces in `../shared`, or outside tools. `.ci/run` provides for them.

mod answers;
mod api;
mod apps;
mod archives;
mod calls;
mod cases;
mod chrome_json;
mod comparing;
mod coverage;
mod cuts;
mod damage;
mod docs;
mod explaining;
mod exporting;
mod formats;
mod handing_over;
mod harness;
#[cfg(target_os = "linux")]
mod killing;
mod large;
mod later;
mod marks;
mod one_pass;
mod ordinary;
mod panes;
mod partial;
mod peers;
mod perf_script;
mod perfetto_clocks;
mod perfetto_ui;
#[cfg(unix)]
#[path = "support/pty.rs"]
mod pty;
#[cfg(target_os = "linux")]
mod recording;
mod recordings;
mod runtimes;
#[cfg(unix)]
mod saving;
mod screen;
mod stacks;
mod stored;
mod support;
#[cfg(unix)]
mod terminal;
mod text_safety;
mod tracks;
mod twin;
mod viewer;
#[cfg(unix)]
mod wine;
