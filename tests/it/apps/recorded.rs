//! Public traces of real apps, beside what Perfetto's trace processor says of them.

use std::path::PathBuf;
use std::process::Command;

use runlane_model::activity::Activity;
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Kinds, Span};

use crate::harness::{File, RUNLANE, expect, load, project, shared};
use crate::perfetto_ui::{ask, number};

const WARM_START: &str = "perfetto/api32_startup_warm.perfetto-trace";

fn app(name: &str) -> PathBuf {
    project("../shared/scenes/apps").join(name)
}

fn loaded(path: &PathBuf) -> (Timeline, Activity) {
    let timeline = load(path);
    let trace = runlane::Trace::open(path).unwrap();
    let activity =
        runlane_model::load::activity::load_activity(&trace, &timeline, Kinds::ACTIVITY, &Default::default());
    (timeline, activity.unwrap())
}

/// Each pid with missed frames, and their number.
fn missed_by_pid(activity: &Activity) -> Vec<(i64, i64)> {
    let mut pids: Vec<i64> = activity.frames.missed().map(|frame| frame.pid.unwrap().0.into()).collect();
    pids.sort_unstable();
    pids.chunk_by(|one, next| one == next).map(|own| (own[0], own.len() as i64)).collect()
}

#[test]
#[ignore = "needs ../shared"]
fn the_shared_apps_are_right() {
    let output =
        Command::new(project("../shared/scenes/play")).arg("apps").env("RUNLANE", RUNLANE).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[test]
#[ignore = "needs ../shared and chromium"]
fn androids_missed_frames_are_perfettos() {
    let query = "select pid, count(distinct frame.name) n from actual_frame_timeline_slice frame join process using (upid)
        where dur >= 0 and (jank_type glob '*App Deadline Missed*' or layer_name is null and jank_type glob '*SurfaceFlinger ?PU Deadline Missed*')
        group by pid order by pid";
    for path in [
        app("nowinandroid.perfetto-trace"),
        shared("perfetto/android12-cpuschedstack.pftrace"),
        shared(WARM_START),
    ] {
        let [rows] = ask(&path, [query]);
        let theirs: Vec<(i64, i64)> =
            rows.iter().map(|row| (number(&row["pid"]), number(&row["n"]))).collect();
        assert!(!theirs.is_empty());
        assert_eq!(missed_by_pid(&loaded(&path).1), theirs, "{}", path.display());
    }
}

#[test]
#[ignore = "needs ../shared and chromium"]
fn chromes_missed_frames_and_flows_are_perfettos() {
    let frames = "select pid, count(*) n from slice join process_track on process_track.id = track_id join process using (upid)
        where slice.name = 'PipelineReporter' and extract_arg(slice.arg_set_id, 'chrome_frame_reporter.affects_smoothness')
        group by pid order by pid";
    let flows = "include perfetto module slices.with_context;
        select count(*) n from flow join thread_slice a on a.id = slice_out join thread_slice b on b.id = slice_in";
    // Perfetto drops a step of a flow that began before the trace, where runlane follows the flow from that step on.
    let dropped = "select value n from stats where name = 'flow_step_without_start'";
    for path in [app("ms-chrome.pftrace"), app("chrome-scrolling.pftrace")] {
        let [frames, flows, dropped] = ask(&path, [frames, flows, dropped]);
        let (timeline, activity) = loaded(&path);
        let theirs: Vec<(i64, i64)> =
            frames.iter().map(|row| (number(&row["pid"]), number(&row["n"]))).collect();
        assert_eq!(missed_by_pid(&activity), theirs);
        let flow_count: usize =
            timeline.thread_indices().map(|thread| activity.flows_to(thread, Span::ALL).len()).sum();
        let surplus = flow_count as i64 - number(&flows[0]["n"]);
        assert!((0..=number(&dropped[0]["n"])).contains(&surplus), "{}: {surplus}", path.display());
    }
}

#[test]
#[ignore = "needs ../shared and chromium"]
fn a_start_and_its_parts_are_those_of_perfettos_library() {
    let [starts, parts] = ask(
        &shared(WARM_START),
        [
            "include perfetto module android.startup.startups; select dur, package, startup_type from android_startups",
            "select slice_name, slice_dur from android_thread_slices_for_all_startups where is_main_thread and slice_name = 'sleep'",
        ],
    );
    let answer = File::copy_of(&shared(WARM_START)).json("explain trace");
    let start = &answer["subjects"][0];
    assert_eq!(
        (&start["name"], number(&start["duration_ns"])),
        (&starts[0]["package"], number(&starts[0]["dur"]))
    );
    assert!(
        answer["findings"][0]["summary"]
            .as_str()
            .unwrap()
            .contains(starts[0]["startup_type"].as_str().unwrap())
    );
    let slices = start["slices"].as_array().unwrap();
    assert_eq!(
        (&slices[0]["name"], number(&slices[0]["duration_ns"])),
        (&parts[0]["slice_name"], number(&parts[0]["slice_dur"]))
    );
    assert_eq!(
        slices.iter().map(|part| number(&part["duration_ns"])).sum::<i64>(),
        number(&starts[0]["dur"])
    );
    // This slice is the system's, across binder.
    assert!(slices.iter().any(|part| part["name"] == "startActivityInner"));
}

#[test]
#[ignore = "needs ../shared"]
fn the_viewer_opens_on_the_start_and_one_key_shows_its_evidence() {
    let file = File::copy_of(&shared(WARM_START));
    let viewer = &mut file.viewer_as_it_opens((140, 44));
    expect(
        viewer,
        "",
        &["The warm start of androidx.benchmark.integration.macrobenchmark.target took 157 ms"],
    );
    expect(viewer, "Enter", &["activityResume", "waits (sleep) for 100 ms"]);
}

#[test]
#[ignore = "needs ../shared"]
fn the_viewer_opens_on_the_frozen_window_and_one_key_shows_its_evidence() {
    let file = File::copy_of(&shared("etl/slowppt.etl.zip"));
    let viewer = &mut file.viewer_as_it_opens((140, 44));
    expect(
        viewer,
        "",
        &["The UI thread POWERPNT.EXE 5984 hung twice, for up to 1.29 s", "3308", "WindowsCodecs"],
    );
    expect(viewer, "Enter", &["not checking messages", "3308"]);
    assert_eq!(file.rows("slices trace --name Typing").len(), 21);
}

#[test]
#[ignore = "needs ../shared"]
fn dotnets_collections_have_ends_and_its_code_goes_by_assembly() {
    let collections =
        File::copy_of(&shared("etl/vs-gconly.etl")).rows("slices trace --name GarbageCollection");
    assert!(collections.len() == 742 && collections.iter().all(|row| row["duration_ns"].is_u64()));
    assert_eq!(
        File::copy_of(&shared("etl/net.4.5.2.x64.etl")).rows("stacks trace --by module")[0]["module"],
        "mscorlib"
    );
}
