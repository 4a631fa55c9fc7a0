//! Drives `perfetto` on an Android device, through `adb`. `ANDROID_SERIAL` chooses among several devices.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};

use super::android_config::{self, EVENTS_BUFFER_MIB, MAX_FILE_BYTES};
use super::{Options, POLL_INTERVAL, Recorder, Tool};

const ADB: Tool = Tool { name: "adb", source: "it is among Android's platform tools" };
const START_TIMEOUT: Duration = Duration::from_secs(15);
/// How long to wait for perfetto to exit. It writes its buffers out once it is told to end.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
/// Prints 1 once the kernel is tracing, which perfetto turns on after all else.
const PRINT_IS_TRACING: &str =
    "cat /sys/kernel/tracing/tracing_on /sys/kernel/debug/tracing/tracing_on 2>/dev/null; true";

pub struct Android {
    /// perfetto's process and its output file, on the device.
    pid: u32,
    path: String,
    notes: Vec<String>,
}

/// Runs a shell command on the device.
fn on_device(line: &str) -> Result<String> {
    ADB.run(&["shell".as_ref(), line.as_ref()])
}

/// Runs `line` on the device until `is_done` accepts what it prints. Returns false if `timeout` passes first.
fn poll(line: &str, timeout: Duration, is_done: impl Fn(&str) -> bool) -> Result<bool> {
    let began = Instant::now();
    while !is_done(&on_device(line)?) {
        if began.elapsed() >= timeout {
            return Ok(false);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(true)
}

impl Android {
    /// Returns once tracing has begun, so that the recording has all of a launch that follows.
    pub fn start(options: &Options) -> Result<Android> {
        let name = format!("runlane-{}", std::process::id());
        // perfetto may write only to this folder, and may read its config only from a pipe. The config is pushed
        // first, since adb's own standard input is not safe for binary data on every host.
        let path = format!("/data/misc/perfetto-traces/{name}.pftrace");
        let config_path = format!("/data/local/tmp/{name}.config");
        let mut config = tempfile::NamedTempFile::new()?;
        config.write_all(&android_config::encode(options))?;
        let config = config.into_temp_path();
        let can_wait = on_device("perfetto --help 2>&1; true")?.contains("--background-wait");
        ADB.run(&["push".as_ref(), config.as_os_str(), config_path.as_ref()])?;
        let flag = if can_wait { "--background-wait" } else { "--background" };
        let printed = on_device(&format!(
            "cat {config_path} | perfetto {flag} -c - -o {path}; status=$?; rm -f {config_path}; exit $status"
        ))?;
        let pid = printed.lines().find_map(|line| line.trim().parse().ok());
        let pid = pid.with_context(|| format!("perfetto did not start: {printed}"))?;
        let mut notes = vec![if options.is_flight_recorder {
            format!(
                "a device keeps its last {EVENTS_BUFFER_MIB} MiB of events, which may be more or less than --keep"
            )
        } else {
            format!("the device stops recording at {} GiB", MAX_FILE_BYTES >> 30)
        }];
        if options.frequency.is_some() {
            notes.push(
                "CPU samples need Android 12 or later, and apps that are profileable or debuggable"
                    .to_owned(),
            );
        }
        let is_tracing = |printed: &str| printed.lines().any(|line| line.trim() == "1");
        if !can_wait && !poll(PRINT_IS_TRACING, START_TIMEOUT, is_tracing).unwrap_or(false) {
            notes.push(
                "the device does not show that tracing has begun, so the first moments may be missing"
                    .to_owned(),
            );
        }
        Ok(Android { pid, path, notes })
    }
}

impl Recorder for Android {
    fn notes(&self) -> &[String] {
        &self.notes
    }

    fn stop(self: Box<Self>, output: Option<&Path>) -> Result<()> {
        let Android { pid, path, .. } = *self;
        let save = || {
            // The pid may be another program's if perfetto has ended by itself.
            let is_running = format!("grep -qs perfetto /proc/{pid}/cmdline");
            on_device(&format!("if {is_running}; then kill -TERM {pid}; fi"))?;
            if !poll(&format!("if {is_running}; then echo running; fi"), STOP_TIMEOUT, str::is_empty)? {
                bail!("perfetto is still writing after {} s.", STOP_TIMEOUT.as_secs());
            }
            output.map(|output| ADB.run(&["pull".as_ref(), path.as_ref(), output.as_ref()])).transpose()
        };
        save().map_err(|error| {
            anyhow!("{error}\nThe recording is still on the device: `adb pull {path}` fetches it.")
        })?;
        on_device(&format!("rm -f {path}"))?;
        Ok(())
    }
}
