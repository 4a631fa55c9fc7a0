//! Writes ftrace text.

use super::script::{Leaves, Script, Step, WakeEvent};

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// tracefs
    Keyed,
    /// An old kernel's wake-ups, with `success=1`.
    KeyedWithSuccess,
    /// `trace-cmd report` with libtraceevent's plugin
    Plugin,
    PluginWithSuccess,
}

pub fn write(script: &Script, style: Style) -> Vec<u8> {
    let is_plugin = matches!(style, Style::Plugin | Style::PluginWithSuccess);
    let success =
        if matches!(style, Style::KeyedWithSuccess | Style::PluginWithSuccess) { " success=1" } else { "" };
    let mut out = b"# tracer: nop\n#\n".to_vec();
    for &(time, cpu, ref step) in &script.steps {
        // Each byte of a name stands as one character here, and goes back to a byte below.
        let name = |tid: u32| script.name(tid).into_iter().map(char::from).collect::<String>();
        let task = |prefix: &str, tid: u32| match is_plugin {
            true => format!("{}:{tid} [120]", name(tid)),
            false => format!("{prefix}comm={} {prefix}pid={tid} {prefix}prio=120", name(tid)),
        };
        let (running, flags, event) = match *step {
            Step::Switch { prev, leaves, next } => {
                let state = match leaves {
                    Leaves::Preempted => "R+".to_owned(),
                    Leaves::Asleep => "S".to_owned(),
                    Leaves::Blocked => "D".to_owned(),
                    Leaves::Dead => "Z".to_owned(),
                    Leaves::Bits(bits) => bits.to_string(),
                };
                let key = if is_plugin { "" } else { "prev_state=" };
                (
                    prev,
                    "d..2.",
                    format!(
                        "sched_switch: {} {key}{state} ==> {}",
                        task("prev_", prev),
                        task("next_", next.unwrap())
                    ),
                )
            }
            Step::Wake { by, tid, from_interrupt, event, target } => {
                let event = if event == WakeEvent::Waking { "waking" } else { "wakeup" };
                let target =
                    if is_plugin { format!("CPU:{target:03}") } else { format!("target_cpu={target:03}") };
                (
                    by,
                    if from_interrupt { "d.h3." } else { "d..3." },
                    format!("sched_{event}: {}{success} {target}", task("", tid)),
                )
            }
            Step::Start { by, tid, pid } => (
                by,
                ".....",
                format!(
                    "task_newtask: pid={tid} comm={} clone_flags={} oom_score_adj=0",
                    name(tid),
                    if tid == pid { "1200000" } else { "3d0f00" }
                ),
            ),
            Step::Exit { tid, .. } => {
                (tid, ".....", format!("sched_process_exit: comm={} pid={tid} prio=120", name(tid)))
            }
            Step::Free { tid } => {
                (0, "..s1.", format!("sched_process_free: comm={} pid={tid} prio=120", name(tid)))
            }
            Step::Marker { by, ref text } => (by, "...1.", format!("tracing_mark_write: {text}")),
            Step::Lost(count) => {
                out.extend(format!("CPU:{cpu} [LOST {count} EVENTS]\n").bytes());
                continue;
            }
            Step::Rundown { .. } => continue,
        };
        let leading = if time % 3 == 0 { "<...>".to_owned() } else { name(running) };
        let line = format!(
            "{leading:>16}-{running:<7} [{cpu:03}] {flags} {:5}.{:09}: {event}\n",
            time / 1_000_000_000,
            time % 1_000_000_000
        );
        out.extend(line.chars().map(|c| c as u8));
    }
    out
}
