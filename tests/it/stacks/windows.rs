//! A made-up ETL against a real PDB.

use std::fs;

use super::{names, tool};
use crate::harness::File;
use crate::support::stacks::{Identity, etl_file};

const SOURCE: &str = include_str!("../../fixtures/app.cpp");

/// Past the first instruction of `parse`.
const INTO_SCAN: u64 = 7;

struct Built {
    file: File,
    places: [u64; 5],
    guid: [u8; 16],
    /// The folder of a symbol store.
    key: String,
    stamp: (u32, u32),
}

/// Its places and identity are those that LLVM's own tools print.
fn build() -> Built {
    let file = File::new("");
    let run = |words: &str| tool(file.folder.path(), words);
    file.put("app.cpp", SOURCE);
    run(
        "clang --target=x86_64-pc-windows-msvc -O1 -g -gcodeview -fdebug-compilation-dir=. -c app.cpp -o app.obj",
    );
    run(
        "lld-link /nologo /debug /nodefaultlib /entry:start /subsystem:console /pdbaltpath:App.pdb /pdbsourcepath:C:/src /out:built.exe /pdb:built.pdb app.obj",
    );
    let symbols = run("llvm-pdbutil dump -summary -symbols built.pdb");
    let headers = run("llvm-readobj --file-headers --coff-debug-directory built.exe");
    let after = |text: &str, key: &str, end: char| {
        text.split_once(key).unwrap().1.split(end).next().unwrap().trim().to_owned()
    };
    let place = |name: &str| {
        0x1000
            + after(symbols.split_once(&format!("`{name}`")).unwrap().1, "addr = 0001:", ',')
                .parse::<u64>()
                .unwrap()
            + if name == "parse" { INTO_SCAN } else { 1 }
    };
    let guid: Vec<u8> = after(&headers, "PDBGUID: (", ')')
        .split(' ')
        .map(|byte| u8::from_str_radix(byte, 16).unwrap())
        .collect();
    let time =
        u32::from_str_radix(&after(headers.split_once("TimeDateStamp").unwrap().1, "(0x", ')'), 16).unwrap();
    Built {
        places: ["start", "handle", "parse", "shop::lookup", "flush"].map(place),
        guid: guid.try_into().unwrap(),
        key: after(&symbols, "GUID: {", '}').replace('-', "") + "1",
        stamp: (time, after(&headers, "SizeOfImage:", '\n').parse().unwrap()),
        file,
    }
}

impl Built {
    fn record(&self, pdb: Option<([u8; 16], u32)>) {
        self.file.put("trace", etl_file(self.places, Identity { pdb, stamp: self.stamp }));
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.file.beside(name)).unwrap()
    }

    #[track_caller]
    fn check_named(&self, flags: &str) {
        assert_eq!(
            self.file.folded(&format!("trace {flags}"))[0],
            "start;handle;parse;scan 1000000",
            "{flags}"
        );
    }
}

#[test]
#[ignore = "needs clang, lld and llvm"]
fn a_pdb_names_frames_only_if_it_is_the_recorded_one() {
    let built = build();
    let file = &built.file;
    let key = &built.key;
    let pdb = built.bytes("built.pdb");
    built.record(Some((built.guid, 1)));
    for (folder, place) in [
        ("flat", "app.pdb".to_owned()),
        ("store", format!("App.pdb/{key}/App.pdb")),
        ("tiers", format!("ap/app.pdb/{}/app.pdb", key.to_lowercase())),
    ] {
        file.put(&format!("{folder}/{place}"), &pdb);
        built.check_named(&format!("--symbols {folder}"));
    }
    let frames = &file.rows("stacks trace --symbols flat")[0]["frames"];
    assert_eq!([&frames[0]["line"], &frames[1]["line"]], [2, 3]);
    assert!(frames[0]["file"].as_str().unwrap().ends_with("app.cpp"));
    assert!(
        file.ok("why trace --tid 100 --symbols flat", &[])
            .contains("server waited in shop::lookup, and was woken by flusher from flush.")
    );

    for wrong in [([1; 16], 1), (built.guid, 2)] {
        built.record(Some(wrong));
        assert!(names(&file.rows("stacks trace --symbols flat")[0]["frames"])[0].starts_with("app.exe+0x"));
        assert!(file.notes("stacks trace --symbols flat").contains("app.pdb is of another build"));
    }
    // A trace that was never merged has only the binary's stamp.
    built.record(None);
    assert!(file.notes("stacks trace --symbols flat").contains("no symbol file was found"));
    file.put("flat/APP.EXE", built.bytes("built.exe"));
    built.check_named("--symbols flat");

    for seed in crate::harness::seeds(150) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut damaged = pdb.clone();
        (0..20).for_each(|_| {
            damaged[random.usize(..pdb.len() / 4096) * 4096 + random.usize(..300)] = random.u8(..)
        });
        file.put("flat/app.pdb", damaged);
        assert!(!file.notes("stacks trace --symbols flat").contains("panicked"), "seed {seed}");
    }
}

#[cfg(feature = "servers")]
#[test]
#[ignore = "needs clang, lld and llvm"]
fn a_symbol_server_gives_a_pdb_a_cabinet_or_first_the_binary() {
    use std::io::Write;

    use super::servers::{Answer, Server};

    let built = build();
    let mut cabinet = cab::CabinetBuilder::new();
    cabinet.add_folder(cab::CompressionType::MsZip).add_file("App.pdb");
    let mut cabinet = cabinet.build(std::io::Cursor::new(Vec::new())).unwrap();
    cabinet.next_file().unwrap().unwrap().write_all(&built.bytes("built.pdb")).unwrap();
    let files = [
        (format!("/plain/App.pdb/{}/App.pdb", built.key), built.bytes("built.pdb")),
        (
            format!("/plain/app.exe/{:08X}{:x}/app.exe", built.stamp.0, built.stamp.1),
            built.bytes("built.exe"),
        ),
        (format!("/packed/App.pdb/{}/App.pd_", built.key), cabinet.finish().unwrap().into_inner()),
    ];
    let server = Server::new(move |path| {
        files
            .iter()
            .find(|(own, _)| own == path)
            .map_or(Answer::Missing, |(_, bytes)| Answer::File(bytes.clone()))
    });
    for (store, pdb) in [("plain", Some((built.guid, 1))), ("packed", Some((built.guid, 1))), ("plain", None)]
    {
        built.record(pdb);
        built.check_named(&format!("--symbol-server {}/{store}", server.url));
        built.check_named("--offline");
        fs::remove_dir_all(built.file.beside("cache")).unwrap();
    }
    let mut by_variable = built.file.command("stacks trace --fetch-symbols --format folded", &[]);
    let output = by_variable.env("_NT_SYMBOL_PATH", format!("srv*{}/plain", server.url)).output().unwrap();
    assert!(output.stdout.starts_with(b"start;handle;parse;scan "));
}
