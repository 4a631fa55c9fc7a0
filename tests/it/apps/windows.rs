//! Windows' frames and .NET's pauses, in ETLs that have only providers' events. Times are in microseconds.

use crate::harness::File;
use crate::support::etl;
use crate::support::script::{EPOCH, US};

const DXGI: &[u8] = b"\x36\xc0\x11\xca\x02\x01\x2d\x4a\xa6\xad\xf0\x3c\xfe\xd5\xd3\xc9";
const DOTNET: &[u8] = b"\x23\x0d\x3c\xe1\xbc\xcc\x12\x4e\x93\x1b\xd9\xcc\x2e\xee\x27\xe4";

/// An event of process 4 whose payload is one number.
fn event(micros: u64, tid: u32, provider: &[u8], id: u8, opcode: u8, number: u32) -> Vec<u8> {
    let mut event = vec![0; 88];
    etl::put(&mut event, 0, &[&[88, 0, 0x13, 0xC0, 0x40, 0, 0, 0][..], &tid.to_le_bytes(), &[4]].concat());
    etl::put(
        &mut event,
        16,
        &[&(EPOCH + micros * US).to_le_bytes()[..], provider, &[id, 0, 0, 0, 4, opcode]].concat(),
    );
    etl::put(&mut event, 80, &number.to_le_bytes());
    event
}

fn file_with(events: Vec<Vec<u8>>) -> File {
    File::new(etl::Options::default().file(&[events]))
}

#[test]
fn a_present_that_comes_a_refresh_late_is_a_missed_frame() {
    let refreshes = (1..=40).filter(|refresh| ![10, 20, 21].contains(refresh));
    let present = |refresh: u64| {
        [event(refresh * 10_000 - 500, 8, DXGI, 42, 1, 0), event(refresh * 10_000, 8, DXGI, 43, 2, 0)]
    };
    let file = file_with(refreshes.flat_map(present).collect());
    file.assert_first(
        "unknown",
        &["2 of 36 frames", "deadline of 10.0 ms", "up to 30.0 ms", "held up for 30.0 ms"],
    );
}

#[test]
fn a_collection_ends_on_any_thread_and_only_the_collectors_suspensions_are_its_pauses() {
    let file = file_with(vec![
        event(1000, 8, DOTNET, 9, 10, 1),
        event(1100, 9, DOTNET, 1, 1, 7),
        event(80_900, 8, DOTNET, 2, 2, 7),
        event(81_000, 8, DOTNET, 3, 132, 0),
        event(100_000, 8, DOTNET, 9, 10, 5),
        event(400_000, 8, DOTNET, 3, 132, 0),
    ]);
    let lengths: Vec<_> = file.rows("slices trace").iter().map(|row| row["duration_ns"].as_u64()).collect();
    assert_eq!(lengths, [80_000_000, 79_800_000, 300_000_000].map(Some));
    file.assert_first("gc", &["was paused once for garbage collection, for 80.0 ms"]);
}
