//! Cuts and conversions keep their tracks.

use crate::harness::{File, check_cuts, project};
use crate::support::tracks::{everywhere, kernel_text, markers};

#[test]
fn cuts_and_conversions_answer_as_their_range() {
    for (name, bytes) in everywhere() {
        let file = File::new(bytes);
        for (from, to) in [(0, 890), (22, 33), (110, 190), (215, 415), (505, 850)] {
            check_cuts(&file, from * 1000, to * 1000, name);
        }
    }
}

#[test]
fn a_cut_has_what_was_open_at_its_start() {
    for (format, bytes) in markers().on_linux() {
        let file = File::new(bytes);
        for name in ["cut", "cut.pftrace"] {
            file.ok(&format!("export trace --from @5.00011 --to @5.00019 -o {name}"), &[]);
            let cut = File::copy_of(&file.beside(name));
            let slices = ["request 20 380", "fetch 60 140", "fetch 70 350"];
            assert_eq!(cut.brief("slices trace", "name at_ns duration_ns"), slices, "{format} {name}");
            assert_eq!(cut.brief("counters trace", "name max"), ["queue 3"], "{format} {name}");
        }
    }
}

#[test]
fn a_damaged_block_of_tracks_is_reported_and_the_recorders_own_are_used() {
    let file = File::new(kernel_text());
    file.ok("export trace -o cut", &[]);
    let mut bytes = std::fs::read(file.beside("cut")).unwrap();
    let at = memchr::memmem::find(&bytes, b"runlane-tracks").unwrap() + 60;
    bytes[at] = if bytes[at] == b'A' { b'B' } else { b'A' };
    let cut = File::new(bytes);
    assert!(cut.fails(0, "disk trace", &[]).contains("is damaged"));
    assert_eq!(cut.rows("disk trace"), file.rows("disk trace"));
}

#[test]
fn version_3_cuts() {
    let open = |name: &str| File::copy_of(&project("tests/fixtures/v3").join(name));
    for name in ["tracks.pftrace", "tracks.data", "tracks.dat"] {
        let file = open(name);
        assert_eq!(
            file.brief("slices trace", "name at_ns duration_ns")[..3],
            ["request 20 380", "parse|json 30 20", "fetch 60 140"]
        );
        assert_eq!(file.brief("counters trace", "name max"), ["queue 3"], "{name}");
    }
    let linux = open("tracks.txt");
    let windows = open("tracks.etl");
    assert_eq!(linux.brief("counters trace", "name max"), ["cpu_frequency 800000", "cpu_idle 0"]);
    assert_eq!(linux.brief("disk trace", "at_ns duration_ns bytes"), ["70 228 4096", "160 20 0"]);
    assert_eq!(windows.brief("interrupts trace", "kind count"), ["isr 1", "dpc 1"]);
    assert_eq!(windows.brief("disk trace", "file"), [r"\Device\Disk\stock.db"]);
    assert_eq!(
        windows.brief("slices trace --top 1", "name arguments"),
        [r#"Shop/Order {"item":"tea","count":3}"#]
    );
}
