//! Worked examples of each kind of track.

use std::ops::ControlFlow;

use runlane::{CounterValue, DiskRequest, Interrupt, Slice, Trace};
use serde_json::json;

use crate::harness::File;
use crate::support::script::Step;
use crate::support::tracks::{kernel_text, marked, markers, track_events, two_threads, windows};
use crate::support::{perfetto, text};

fn with_markers(markers: &[(u64, u32, &str)]) -> File {
    File::new(text::write(&marked(two_threads(), markers), text::Style::Keyed))
}

#[test]
fn every_form_of_marker_in_every_linux_format() {
    for (format, bytes) in markers().on_linux() {
        let file = File::new(bytes);
        let slices = [
            "request 20 380 10 - 0",
            "parse|json 30 20 10 - 1",
            "fetch 60 140 - - 0",
            "fetch 70 350 - - 0",
            "connect 210 40 - network 0",
            "retry 220 0 - network 0",
            "done 410 0 10 - 0",
            "request 500 10 10 - 0",
            "request 800 - 10 - 0",
        ];
        assert_eq!(file.brief("slices trace", "name at_ns duration_ns tid track depth"), slices, "{format}");
        assert_eq!(
            file.brief("slices trace --top 1", "running_ns ready_ns waiting_ns self_ns"),
            ["160 20 200 360"]
        );
        assert_eq!(
            file.brief(
                "slices trace --by name --name REQ",
                "count total_ns self_ns p50_ns p99_ns max_ns left_open"
            ),
            ["2 390 370 10 380 380 1"]
        );
        assert_eq!(file.brief("counters trace", "name pid count min max"), ["queue 10 3 -1 9000000000"]);
    }
}

#[test]
fn mark_list_keeps_its_markers_but_not_the_clock_sync_line() {
    let file = with_markers(&[
        (15, 10, "trace_event_clock_sync: parent_ts=5.0"),
        (20, 10, "B|10|request"),
        (30, 10, "hello"),
        (40, 10, "E|10"),
    ]);
    assert_eq!(file.brief("mark list trace", "at_ns text"), ["20 request", "30 hello"]);
}

#[test]
fn a_parent_outlasts_any_number_of_children() {
    let mut script = marked(two_threads(), &[(20, 10, "B|10|parent"), (40, 10, "E|10")]);
    for _ in 0..3000 {
        script = marked(script, &[(30, 10, "B|10|child"), (30, 10, "E|10")]);
    }
    let file = File::new(perfetto::write(&script, false));
    assert_eq!(file.brief("slices trace --by name", "name count total_ns"), ["parent 1 20", "child 3000 0"]);
    assert!(file.brief("slices trace --name child", "depth").iter().all(|depth| depth == "1"));
}

#[test]
fn unmatched_and_malformed_markers_are_counted_and_shift_nothing() {
    let file = with_markers(&[
        (15, 10, "E|10"),
        (20, 10, "B|10|request"),
        (25, 10, "F|10|never begun|1"),
        (30, 10, "C|10|queue|many"),
        (35, 10, "S|10"),
        (40, 10, "E|10"),
    ]);
    assert_eq!(file.brief("slices trace", "name at_ns duration_ns depth"), ["request 20 20 0"]);
    let left_out = &file.json("info trace")["tracks"]["left_out"];
    assert_eq!(left_out, &json!({"unmatched_ends": 2, "malformed_markers": 2}));
}

#[test]
fn a_loss_leaves_slices_open_rather_than_guess_their_ends() {
    let markers = [
        (20, 10, "B|10|outer"),
        (30, 10, "B|10|inner"),
        (60, 10, "E|10"),
        (70, 10, "B|10|next"),
        (80, 10, "E|10"),
    ];
    let script = marked(two_threads().at(50, 0, Step::Lost(4)), &markers);
    let file = File::new(text::write(&script, text::Style::Keyed));
    assert_eq!(file.brief("slices trace", "name duration_ns depth"), ["outer - 0", "inner - 1", "next 10 0"]);
}

#[test]
fn depth_and_names_have_limits() {
    let long = format!("B|10|{}", "x".repeat(5000));
    let mut markers = vec![(20, 10, long.as_str())];
    markers.extend(
        [(30, 10, "B|10|deep"); 600].into_iter().chain([(40, 10, "E|10"); 600]).chain([(50, 10, "E|10")]),
    );
    let file = with_markers(&markers);
    let slices = file.rows("slices trace");
    assert_eq!((slices.len(), &slices[0]["duration_ns"]), (512, &json!(30_000)));
    assert_eq!(slices[0]["name"], "x".repeat(1024) + "…");
    assert_eq!(file.json("info trace")["tracks"]["left_out"], json!({"too_deep": 89}));
}

#[test]
fn the_kernels_own_tracks() {
    let file = File::new(kernel_text());
    assert_eq!(
        file.brief("slices trace", "name kind tid at_ns duration_ns peer_tid"),
        [
            "sys_fsync syscall 10 60 270 -",
            "vmstat_update workqueue 11 150 20 -",
            "binder transaction binder 10 500 100 11",
            "binder reply binder 11 520 60 10",
        ]
    );
    assert_eq!(
        file.brief("interrupts trace", "cpu kind count total_ns max_ns"),
        ["0 irq 2 5 3", "0 softirq 1 20 20"]
    );
    assert_eq!(
        file.brief("interrupts trace --by source", "source total_ns"),
        ["NET_RX 20", "virtio1-req.0 3", "local_timer 2"]
    );
    // The interrupt within the softirq counts once.
    assert_eq!(file.brief("interrupts trace --by thread", "tid running_ns interrupted_ns"), ["10 670 22"]);
    assert_eq!(
        file.brief("disk trace", "at_ns duration_ns operation bytes offset device tid"),
        ["70 228 write 4096 1048576 254,0 10", "160 20 flush 0 0 254,0 11"]
    );
    assert_eq!(
        file.brief("counters trace", "name cpu count min max"),
        ["cpu_frequency 1 2 800000 2000000", "cpu_idle 0 2 -1 0"]
    );
    assert_eq!(file.brief("counters trace --from @5.000312 --to @5.000512 --top 1", "mean"), ["1400000.0"]);
    assert_eq!(
        file.brief("events trace --name ext4", "at_ns cpu tid name fields"),
        [r#"460 0 10 ext4_sync_file_enter {"dev":"254,0","ino":12,"datasync":0}"#]
    );
}

#[test]
fn windows_tracks() {
    let file = File::new(windows());
    assert_eq!(
        file.brief("slices trace", "name tid at_ns duration_ns waiting_ns arguments"),
        [
            r#"Shop/Order 8 20 380 195 {"item":"tea","count":3}"#,
            r#"hard fault 8 85 225 195 {"file":"\\Device\\Disk\\stock.db","offset":4096,"bytes":8192}"#,
        ]
    );
    assert_eq!(file.brief("interrupts trace", "kind total_ns"), ["isr 3", "dpc 20"]);
    assert_eq!(file.brief("interrupts trace --by thread", "tid interrupted_ns"), ["8 20"]);
    assert_eq!(
        file.brief("disk trace", "at_ns duration_ns operation bytes file tid"),
        [r"90 200 read 8192 \Device\Disk\stock.db 8"]
    );
    assert_eq!(
        file.brief("events trace --text fragile", "name fields"),
        [r#"Shop/Note {"item":"Fragile","count":1}"#]
    );
}

#[test]
fn track_events_with_interned_names_and_an_incremental_clock() {
    let file = File::new(track_events());
    assert_eq!(
        file.brief("slices trace", "name tid at_ns duration_ns depth arguments"),
        [r#"draw 10 20 380 0 {"frame":42}"#, "layout 10 30 15 1 -", "draw 10 500 7 0 -"]
    );
    assert_eq!(file.brief("counters trace", "name pid max"), ["heap 10 512"]);
    file.ok("mark add trace --at 10us --to 20us mine", &[]);
    assert_eq!(file.rows("slices trace").len(), 3, "a comment mark is no slice");
}

#[test]
fn events_have_their_fields_in_every_format() {
    for (format, bytes) in markers().on_linux() {
        let file = File::new(bytes);
        let woken = &file.rows("events trace --name sched_waking --tid 11")[0];
        assert_eq!(
            (&woken["fields"]["comm"], &woken["fields"]["pid"]),
            (&json!("server"), &json!(10)),
            "{format}"
        );
        assert_eq!(
            file.brief("events trace --by name --name switch", "name count"),
            ["sched_switch 6"],
            "{format}"
        );
        assert_eq!(file.brief("events trace --text RETRY", "at_ns cpu tid"), ["220 1 11"], "{format}");
        assert_eq!(file.rows("events trace --from @5.0002 --to @5.000299").len(), 5, "{format}");
    }
}

#[test]
fn the_stream_offers_each_kind() {
    let file = File::new(kernel_text());
    let trace = Trace::open(&file.path).unwrap();
    let mut slices = Vec::new();
    let mut values = Vec::new();
    let mut sources = Vec::new();
    let mut sizes = Vec::new();
    let mut stream = trace.stream();
    stream.on::<Slice>(|slice| slices.push(slice.name.clone()));
    stream.on::<CounterValue>(|counter| values.push(counter.value.to_string()));
    stream.on::<Interrupt>(|interrupt| sources.push(interrupt.source.clone()));
    stream.on::<DiskRequest>(|request| sizes.push(request.bytes));
    assert_eq!(stream.process().unwrap().passes, 1);
    assert_eq!(slices, ["vmstat_update", "sys_fsync", "binder reply", "binder transaction"]);
    assert_eq!(values, ["800000", "0", "-1", "2000000"]);
    assert_eq!((sources.join(" "), sizes), ("virtio1-req.0 NET_RX local_timer".to_owned(), vec![0, 4096]));

    let mut fields = Vec::new();
    let until_the_first_irq = |event: &runlane::RawEvent| {
        fields = event.fields().map(|(name, value)| format!("{name}={value}")).collect();
        if event.name == "irq_handler_entry" { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    trace.raw_events(until_the_first_irq).unwrap();
    assert_eq!(fields, ["irq=36", "name=virtio1-req.0"]);
}

#[test]
fn a_trace_without_a_track_says_how_to_record_it() {
    let file = with_markers(&[]);
    for (command, remedy) in
        [("slices", "marker"), ("counters", "cpu_frequency"), ("interrupts", "irq"), ("disk", "block")]
    {
        assert_eq!(file.json(&format!("{command} trace")), json!([]));
        assert!(file.fails(0, &format!("{command} trace"), &[]).contains(remedy), "{command}");
    }
}

#[test]
fn names_stay_text() {
    let file =
        with_markers(&[(20, 10, "B|10|=1+1\x1b[2J"), (30, 10, "E|10"), (40, 10, "C|10|\x1b]0;x\x07|1")]);
    for command in ["slices trace", "slices trace --by name", "counters trace", "events trace", "info trace"]
    {
        assert!(!file.ok(command, &[]).contains(['\x1b', '\x07']), "{command}");
    }
    assert!(file.ok("slices trace --format csv", &[]).contains("'=1+1"));
}

#[test]
fn a_fence_can_be_signalled_by_another_process() {
    let line = |tid: u32, micros: u32, event: &str| {
        format!(
            "app-{tid} ( {tid}) [000] ..... 5.0000{micros}: dma_fence_{event}: driver=gpu timeline=draw context=7 seqno=1\n"
        )
    };
    let file = File::new(
        [
            line(10, 10, "init"),
            line(10, 20, "wait_start"),
            line(11, 30, "signaled"),
            line(10, 35, "wait_end"),
        ]
        .concat(),
    );
    let slices = file.rows("slices trace");
    let told = slices.iter().map(|row| json!([row["name"], row["track"], row["duration_ns"]]));
    assert_eq!(
        told.collect::<Vec<_>>(),
        [json!(["fence", "draw", 20_000]), json!(["dma_fence_wait", null, 15_000])]
    );
}
