//! Fuzzes the parser that `PARSER` names, and first writes its seeds into `corpus/$PARSER`.

#![no_main]

#[allow(dead_code)]
#[path = "../../tests/it/support/mod.rs"]
mod support;

use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use support::exercise::exercise;
use support::samples;

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("PARSER names a parser"));
static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().expect("a temporary folder"));
const OPENING: &str = "\n#<!-- runlane cut ";
const STORED_CUT: &str = include_str!("../../tests/fixtures/v1/cut.txt");

/// A block's checksum would stop every mutation, so this one is put around the fuzzer's bytes.
fn with_block(kind: &str, body: &str) -> Vec<u8> {
    let events = STORED_CUT.split(OPENING).next().unwrap_or_default();
    format!("{events}\n#<!-- runlane {kind} v1 crc={:08x}{body}\n#-->\n", crc32fast::hash(body.as_bytes())).into_bytes()
}

fn stored_plan() -> Vec<u8> {
    let lines = STORED_CUT.split(OPENING).nth(1).unwrap_or_default().lines().skip(1).map_while(|line| line.strip_prefix("# "));
    let packed: Vec<u8> = lines.flat_map(|line| URL_SAFE_NO_PAD.decode(line).expect("base64")).collect();
    let mut plain = Vec::new();
    flate2::read::ZlibDecoder::new(&packed[..]).read_to_end(&mut plain).expect("zlib");
    plain
}

fn write_seeds() {
    let (root, mut seeds) = (Path::new(env!("CARGO_MANIFEST_DIR")), samples::seeds());
    seeds.extend([("blocks.plan", [&b"p"[..], &stored_plan()].concat()), ("blocks.marks", b"m\n# id=1 at=5000000000 end=- <a%3A>".to_vec())]);
    seeds.extend([("blocks.time", b"t@12.5".to_vec()), ("blocks.wall", b"t2024-05-17T09:30:00.25Z".to_vec())]);
    for (name, path) in [("perf.marks", "v1/marks-pipe.data"), ("etl.cut", "v1/cut.etl"), ("perfetto.cut", "v1/cut.pftrace"), ("text.layouts", "layouts.txt")] {
        seeds.push((name, std::fs::read(root.join("../tests/fixtures").join(path)).expect("a fixture")));
    }
    for (name, bytes) in seeds.into_iter().filter(|(name, _)| name.split('.').next() == Some(&PARSER)) {
        std::fs::write(root.join("corpus").join(&*PARSER).join(name), bytes).expect("the corpus folder exists");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |bytes: &[u8]| {
    match (PARSER.as_str(), bytes) {
        ("blocks", [b'p', plan @ ..]) => exercise(&with_block("cut", &format!("\n# {}", URL_SAFE_NO_PAD.encode(samples::zlib(plan)))), FOLDER.path()),
        ("blocks", [b'm', marks @ ..]) => exercise(&with_block("marks", &String::from_utf8_lossy(marks)), FOLDER.path()),
        ("blocks", [b't', time @ ..]) => drop(String::from_utf8_lossy(time).parse::<runlane::report::time_arg::TimeArg>()),
        _ => exercise(bytes, FOLDER.path()),
    }
});
