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
use support::profile::{KERNEL, USER};
use support::{samples, stacks};

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("PARSER names a parser"));
static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().expect("a temporary folder"));
const OPENING: &str = "\n#<!-- runlane cut ";
const STORED_CUT: &str = include_str!("../../tests/fixtures/v1/cut.txt");

/// A block's checksum would stop every mutation, so this one is put around the fuzzer's bytes.
fn with_block(kind: &str, body: &str) -> Vec<u8> {
    let events = STORED_CUT.split(OPENING).next().unwrap_or_default();
    format!("{events}\n#<!-- runlane{kind} v1 crc={:08x}{body}\n#-->\n", crc32fast::hash(body.as_bytes())).into_bytes()
}

fn packed_block(file: &str, opening: &str) -> Vec<u8> {
    let lines = file.split(opening).nth(1).unwrap_or_default().lines().skip(1).map_while(|line| line.strip_prefix("# "));
    lines.flat_map(|line| URL_SAFE_NO_PAD.decode(line).expect("base64")).collect()
}

fn unpacked(file: &str, opening: &str) -> Vec<u8> {
    zstd::decode_all(&packed_block(file, opening)[..]).expect("zstd")
}

/// The first byte of an input says which of these it is.
const SYMBOL_FILES: [&str; 4] = ["server", "kallsyms", "perf-100.map", "jit-100.dump"];

/// Reads a trace that has a frame in each kind of file.
fn with_symbol_file(name: &str, bytes: &[u8]) {
    let generated = stacks::sampled(stacks::mapped()).map(5, 100, [0x7000_0000, 0x1000, 0], "//anon", None);
    let trace = generated.sample(10, stacks::SERVER, &[KERNEL, stacks::KERNEL_WAIT[2], USER, 0x7000_0210]).bytes(false);
let path = FOLDER.path().join("trace");
let file = FOLDER.path().join(name);
    std::fs::write(&path, trace).and(std::fs::write(&file, bytes)).expect("the folder exists");
    let trace = runlane::Trace::open(path).expect("it is sound");
    support::exercise::stacks(&trace, &runlane_model::load::load(&trace, &Default::default()).expect("it is sound"), FOLDER.path());
    std::fs::remove_file(file).expect("it was written");
}

/// `fuzz/run` builds it.
const SEED_PDB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/pdb/app.pdb");

/// Reads a trace that has frames all over the seed's code, and its identity.
fn with_pdb(bytes: &[u8]) {
    static TRACE: LazyLock<runlane::Trace> = LazyLock::new(|| {
        let mut seed = pdb_addr2line::pdb::PDB::open(std::fs::File::open(SEED_PDB).expect("the seed")).expect("a PDB");
        let identity = stacks::Identity { pdb: Some((seed.pdb_information().expect("a PDB").guid.to_bytes_le(), 1)), stamp: (0, 0x4000) };
        let path = FOLDER.path().join("trace");
        std::fs::write(&path, stacks::etl_file([0x1007, 0x1021, 0x1031, 0x1051, 0x1071], identity)).expect("the folder exists");
        runlane::Trace::open(path).expect("it is sound")
    });
    std::fs::write(FOLDER.path().join("app.pdb"), bytes).expect("the folder exists");
    support::exercise::stacks(&TRACE, &runlane_model::load::load(&TRACE, &Default::default()).expect("it is sound"), FOLDER.path());
}

fn stored_plan() -> Vec<u8> {
    let packed = packed_block(STORED_CUT, OPENING);
    let mut plain = Vec::new();
    flate2::read::ZlibDecoder::new(&packed[..]).read_to_end(&mut plain).expect("zlib");
    plain
}

fn write_seeds() {
let root = Path::new(env!("CARGO_MANIFEST_DIR"));
let mut seeds = samples::seeds();
    seeds.extend([("blocks.plan", [&b"p"[..], &stored_plan()].concat()), ("blocks.marks", b"m\n# id=1 at=5000000000 end=- <a%3A>".to_vec())]);
    for (name, path) in [("json.plain", "events.json"), ("json.cut", "v6/cut.json")] {
        seeds.push((name, std::fs::read(root.join("../tests/fixtures").join(path)).expect("a fixture")));
    }
    let long_rounds = support::perf::Options { round_steps: Some(1000), ..Default::default() };
    seeds.push(("perf.runs", support::perf::write(&support::simulation::simulate_queues(1, 300).script, &long_rounds)));
    seeds.push(("blocks.rule", b"rslice:a.b.p99 > 1.5ms".to_vec()));
    seeds.extend([("blocks.time", b"t@12.5".to_vec()), ("blocks.wall", b"t2024-05-17T09:30:00.25Z".to_vec())]);
    seeds.push(("blocks.stacks", [b"s".to_vec(), unpacked(include_str!("../../tests/fixtures/v3/cut.txt"), "runlane-stacks")].concat()));
    seeds.push(("blocks.tracks", [b"a".to_vec(), unpacked(include_str!("../../tests/fixtures/v3/tracks.txt"), "runlane-tracks")].concat()));
    let cut_with_calls = String::from_utf8_lossy(include_bytes!("../../tests/fixtures/v5/cut.data"));
    seeds.push(("blocks.calls", [b"a".to_vec(), unpacked(&cut_with_calls, "runlane-tracks")].concat()));
    seeds.push(("runtimes.map", b"10 20 JS:*get /a/node_modules/b/c.js:1:2\n30 9 void [App] A.B::C()[Tier1]\n".to_vec()));
    seeds.push(("runtimes.words", (0..64_u64).flat_map(|index| (index * 40 % 512).to_le_bytes()).collect()));
    let files = [stacks::program(), stacks::kallsyms(stacks::TEXT).into_bytes(), b"70000200 20 _ZN1a1bEv\n".to_vec(), stacks::jitdump()];
    let names = ["symbols.elf", "symbols.kallsyms", "symbols.map", "symbols.dump"];
    seeds.extend((0..).zip(names).zip(files).map(|((kind, name), bytes)| (name, [vec![kind], bytes].concat())));
    for (name, path) in [("perf.marks", "v1/marks-pipe.data"), ("etl.cut", "v1/cut.etl"), ("perfetto.cut", "v1/cut.pftrace"), ("text.layouts", "layouts.txt"), ("perf.calls", "v5/sampled.data"), ("perf.runtimes", "v5/go.data"), ("perfetto.calls", "v5/converted.pftrace")] {
        seeds.push((name, std::fs::read(root.join("../tests/fixtures").join(path)).expect("a fixture")));
    }
    for (name, bytes) in seeds.into_iter().filter(|(name, _)| name.split('.').next() == Some(&PARSER)) {
        std::fs::write(root.join("corpus").join(&*PARSER).join(name), bytes).expect("the corpus folder exists");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |bytes: &[u8]| {
    match (PARSER.as_str(), bytes) {
        ("blocks", [b'p', plan @ ..]) => exercise(&with_block(" cut", &format!("\n# {}", URL_SAFE_NO_PAD.encode(samples::zlib(plan)))), FOLDER.path()),
        ("blocks", [b'm', marks @ ..]) => exercise(&with_block(" marks", &String::from_utf8_lossy(marks)), FOLDER.path()),
        ("blocks", [letter @ (b's' | b'a'), body @ ..]) => {
let kind = if *letter == b's' { "-stacks" } else { "-tracks" };
let packed = zstd::encode_all(body, 1).expect("it is in memory");
            exercise(&with_block(kind, &format!("\n# {}", URL_SAFE_NO_PAD.encode(packed))), FOLDER.path())
        }
        ("symbols", [kind, file @ ..]) => with_symbol_file(SYMBOL_FILES[usize::from(*kind) % SYMBOL_FILES.len()], file),
        ("runtimes", _) => drop(runlane_record::linux::read_nonsense(bytes)),
        ("pdb", _) => with_pdb(bytes),
        ("blocks", [b't', time @ ..]) => drop(String::from_utf8_lossy(time).parse::<runlane::report::time_arg::TimeArg>()),
        ("blocks", [b'r', rule @ ..]) => drop(runlane::report::rule_arg::parse_rule(&String::from_utf8_lossy(rule))),
        _ => exercise(bytes, FOLDER.path()),
    }
});
