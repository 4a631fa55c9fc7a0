//! Track events whose clocks or descriptors are unusual, or come late.

use serde_json::json;

use crate::harness::File;
use crate::support::perfetto::{nested, number};

const BOOT: u32 = 6;
const MONOTONIC: u32 = 3;
const OWN: u32 = 64;
const GLOBAL: u32 = 200;

fn packet(parts: &[&[u8]]) -> Vec<u8> {
    nested(1, &[&parts.concat(), &number(10, 1_u32)])
}

/// Each clock's id, its reading, and its nanoseconds to a tick.
fn snapshot(clocks: &[(u32, u64, u32)]) -> Vec<u8> {
    let clock = |&(id, reading, unit): &(u32, u64, u32)| {
        nested(1, &[&number(1, id), &number(2, reading), &number(4, unit)])
    };
    packet(&[&nested(6, &[&clocks.iter().flat_map(clock).collect::<Vec<u8>>()])])
}

fn slice(clock: u32, from: u64, to: u64) -> Vec<u8> {
    let event = |ticks: u64, kind: u32| {
        let event = nested(11, &[&number(9, kind), &number(11, 7_u32), &nested(23, &[b"step"])]);
        packet(&[&number(8, ticks), &number(58, clock), &event])
    };
    let thread =
        packet(&[&nested(60, &[&number(1, 7_u32), &nested(4, &[&number(1, 40_u32), &number(2, 41_u32)])])]);
    [thread, event(from, 1), event(to, 2)].concat()
}

#[test]
fn a_slice_keeps_its_time_and_length_on_any_clock() {
    let tied = |clock: u32| snapshot(&[(BOOT, 1_000_000, 1), (clock, 100, 1000)]);
    let by_way_of_monotonic = [
        snapshot(&[(BOOT, 1_000_000, 1), (MONOTONIC, 500, 1)]),
        snapshot(&[(MONOTONIC, 500, 1), (GLOBAL, 100, 1000)]),
    ];
    for (case, packets, start, problems) in [
        ("a global clock in microseconds", [tied(GLOBAL), slice(GLOBAL, 105, 109)], 1_005_000, 0),
        (
            "one that is tied through another",
            [by_way_of_monotonic.concat(), slice(GLOBAL, 105, 109)],
            1_005_000,
            0,
        ),
        ("a late snapshot", [slice(OWN, 105, 109), tied(OWN)], 1_005_000, 0),
        ("a clock that is tied to none", [snapshot(&[(OWN, 100, 1000)]), slice(OWN, 105, 109)], 105_000, 1),
        ("a clock with no snapshot", [Vec::new(), slice(OWN, 105_000, 109_000)], 105_000, 1),
    ] {
        let file = File::new(packets.concat());
        let info = file.json("info trace");
        assert_eq!(
            json!([
                info["zero_clock_ns"],
                file.rows("slices trace")[0]["duration_ns"],
                info["problems"].as_array().unwrap().len()
            ]),
            json!([start, 4000, problems]),
            "{case}"
        );
    }
}

#[test]
fn a_counters_unit_holds_for_values_before_its_descriptor() {
    let value = |nanos: u32, value: u32| {
        packet(&[
            &number(8, nanos),
            &nested(11, &[&number(9, 4_u32), &number(11, 8_u32), &number(30, value)]),
        ])
    };
    let descriptor = packet(&[&nested(
        60,
        &[&number(1, 8_u32), &nested(2, &[b"heap"]), &nested(8, &[&number(4, 1024_u32)])],
    )]);
    let row =
        File::new([value(1000, 3), descriptor, value(2000, 5)].concat()).rows("counters trace").remove(0);
    assert_eq!(json!([row["min"], row["max"]]), json!([3072, 5120]));
}

#[test]
#[ignore = "needs ../shared"]
fn chromes_traces_have_as_many_slices_as_perfetto_finds() {
    for (name, slices) in [("chrome-scrolling.pftrace", 42_021), ("ms-chrome.pftrace", 147_906)] {
        let file = File::copy_of(&crate::harness::shared("../scenes/apps").join(name));
        assert_eq!(file.json("info trace")["tracks"]["slices"], slices, "{name}");
    }
}
