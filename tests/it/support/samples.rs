//! One small trace of every variant that the writers here can make.

use std::io::Write;

use super::kernel::Kernel;
use super::script::{Leaves, Script, Step};
use super::simulation::simulate;
use super::tracedat::Version;
use super::{etl, perf, perfetto, text, tracedat};

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zlib(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in entries {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

pub fn utf16(text: &[u8]) -> Vec<u8> {
    format!("\u{FEFF}{}", String::from_utf8_lossy(text)).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// Every 100 µs, ping is woken by an interrupt at 0, runs from 10 to 40, and at 30 wakes pong, which runs
/// on the other CPU from 45 to 70.
pub fn ping_pong(rounds: u64) -> Script {
    let round = |script: Script, at: u64| {
        let script = script.interrupt(at, 0, 0, 11).run(at + 10, at + 40, 0, 11, Leaves::Asleep);
        script.wake(at + 30, 0, 11, 12).run(at + 45, at + 70, 1, 12, Leaves::Asleep)
    };
    (0..rounds).map(|round| 100 * round).fold(Script::new(2).named(11, "ping").named(12, "pong"), round)
}

/// The part of a name before its first dot is the parser that it is for.
pub fn variants(script: &Script) -> Vec<(&'static str, Vec<u8>)> {
    let etl = |options: etl::Options| etl::write(script, &options);
    let dat = |options: tracedat::Options| tracedat::write(script, &options);
    let classic = etl(etl::Options::default());
    let compact = perfetto::write(script, true);
    let keyed = text::write(script, text::Style::Keyed);
    let old_machine = Kernel { big_endian: true, long: 4, ..Kernel::default() };
    let page = [
        b"<!DOCTYPE html>\n<script class=\"trace-data\" type=\"application/text\">\n",
        &keyed[..],
        b"</script>\n</html>",
    ]
    .concat();
    vec![
        ("etl.32-bit", etl(etl::Options { pointer: 4, ..etl::Options::default() })),
        ("etl.compressed", etl(etl::Options { compressed: true, ..etl::Options::default() })),
        (
            "etl.circular",
            etl(etl::Options {
                circular: true,
                max_megabytes: 64,
                buffer_size: 1024,
                ..etl::Options::default()
            }),
        ),
        ("perfetto.plain", perfetto::write(script, false)),
        ("perfetto.deflated", perfetto::nested(1, &[&perfetto::nested(50, &[&zlib(&compact)])])),
        (
            "perfetto.zstd",
            perfetto::nested(1, &[&perfetto::nested(133, &[&zstd::bulk::compress(&compact, 1).unwrap()])]),
        ),
        ("perf.plain", perf::write(script, &perf::Options::default())),
        ("perf.rich", perf::write(script, &perf::Options { rich_samples: true, ..perf::Options::default() })),
        ("perf.pipe", perf::write(script, &perf::Options { pipe: true, ..perf::Options::default() })),
        ("perf.packed", perf::write(script, &perf::Options { packed: Some(81), ..perf::Options::default() })),
        (
            "perf.packed-pipe",
            perf::write(script, &perf::Options { packed: Some(83), pipe: true, ..perf::Options::default() }),
        ),
        ("tracedat.6", dat(tracedat::Options { page_size: 1024, ..tracedat::Options::default() })),
        (
            "tracedat.big-endian",
            dat(tracedat::Options { kernel: old_machine, page_size: 16384, ..tracedat::Options::default() }),
        ),
        (
            "tracedat.7",
            dat(tracedat::Options {
                version: Version::Seven("none"),
                page_size: 1024,
                instances: 1,
                ..tracedat::Options::default()
            }),
        ),
        (
            "tracedat.zstd",
            dat(tracedat::Options {
                version: Version::Seven("zstd"),
                page_size: 1024,
                ..tracedat::Options::default()
            }),
        ),
        (
            "tracedat.zlib",
            dat(tracedat::Options {
                version: Version::Seven("zlib"),
                kernel: old_machine,
                ..tracedat::Options::default()
            }),
        ),
        ("text.plugin", text::write(script, text::Style::Plugin)),
        ("text.page", page),
        ("archive.gzip", gzip(&compact)),
        ("archive.zstd", zstd::bulk::compress(&classic, 1).unwrap()),
        ("archive.vspx", zip(&[("metadata.xml", b"<x/>"), ("VSProfilingData\\a.etl", &classic)])),
        ("archive.atrace", [b"capturing trace... done\nTRACE:\n", &zlib(&keyed)[..]].concat()),
        ("archive.utf16", utf16(&keyed)),
        ("etl.classic", classic),
        ("perfetto.compact", compact),
        ("text.keyed", keyed),
    ]
}

/// The variants of a short story that has every kind of event, and the forms that say less than the others.
pub fn seeds() -> Vec<(&'static str, Vec<u8>)> {
    let marker = |text: &str| Step::Marker { by: 100, text: text.to_owned() };
    let script = simulate(3, 50).script.at(20, 0, marker("B|100|work")).at(900, 0, marker("E|100")).at(
        700,
        0,
        Step::Lost(3),
    );
    let script = script.at(950, 0, Step::Exit { tid: 100, pid: 100 });
    let perf = |switches: perf::Switches| {
        perf::write(&script, &perf::Options { switches, ..perf::Options::default() })
    };
    let mut seeds = variants(&script);
    seeds.push((
        "etl.compact",
        etl::write(&script, &etl::Options { compact: true, ..etl::Options::default() }),
    ));
    seeds.extend([
        ("perf.cpu-wide", perf(perf::Switches::CpuWide)),
        ("perf.per-task", perf(perf::Switches::PerTask)),
    ]);
    seeds.extend(super::stacks::everywhere());
    seeds.extend(super::tracks::everywhere());
    seeds
}

/// An exec that swaps two tids, a loss, and markers, between the rounds of [`ping_pong`].
pub fn eventful() -> Script {
    let marker = |by: u32, text: &str| Step::Marker { by, text: text.to_owned() };
    let mut script = ping_pong(12).named(40, "leader").named(44, "caller");
    script.cpus = 4;
    script
        .at(2, 2, Step::Start { by: 0, tid: 40, pid: 40 })
        .switch(5, 2, 0, Leaves::Preempted, 40)
        .at(8, 2, Step::Start { by: 40, tid: 44, pid: 40 })
        .switch(15, 3, 0, Leaves::Preempted, 44)
        .at(20, 3, marker(44, "B|40|setup"))
        .at(200, 3, marker(44, "E|40"))
        .at(250, 3, marker(44, "about to exec"))
        .at(320, 2, Step::Exit { tid: 40, pid: 40 })
        .switch(330, 2, 40, Leaves::Dead, 0)
        .switch(380, 3, 40, Leaves::Asleep, 0)
        .at(660, 3, Step::Lost(7))
        .run(660, 1100, 3, 40, Leaves::Asleep)
}
