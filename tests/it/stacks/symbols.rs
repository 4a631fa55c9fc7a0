//! Finding symbol files, and refusing the wrong ones.

use super::{SYMBOLS, names, tool};
use crate::harness::{File, seeds};
use crate::support::elf;
use crate::support::exercise::exercise;
use crate::support::profile::{KERNEL, USER};
use crate::support::stacks::*;

const NAMED: [&str; 2] = ["main;handle;parse 20000", "main;handle 10000"];
const UNNAMED: [&str; 2] =
    ["server+0x1010;server+0x1110;server+0x1210 20000", "server+0x1010;server+0x1110 10000"];
pub const ID: &str = "7477656e7479206279746573206f662068617368";

#[test]
fn a_binary_is_found_in_a_root_a_flat_folder_or_a_cache() {
    let (first, rest) = ID.split_at(2);
    let places = [
        "opt/app/server".to_owned(),
        "server".to_owned(),
        format!(".build-id/{first}/{rest}/elf"),
        format!("opt/app/server/{ID}/elf"),
        format!("{ID}/executable"),
    ];
    for place in places {
        let file = File::new(perf_data());
        assert_eq!(file.folded("trace"), UNNAMED);
        file.put(&format!("store/{place}"), program());
        assert_eq!(file.folded("trace --symbols . --symbols store"), NAMED, "{place}");
    }
}

#[test]
fn a_perf_archive_is_read_when_named_or_beside_the_trace() {
    let mut archive = tar::Builder::new(bzip2::write::BzEncoder::new(Vec::new(), Default::default()));
    let mut header = tar::Header::new_gnu();
    header.set_size(program().len() as u64);
    archive.append_data(&mut header, format!("opt/app/server/{ID}/elf"), &program()[..]).unwrap();
    let file = File::new(perf_data());
    let packed = archive.into_inner().unwrap().finish().unwrap();
    file.put("other.tar.bz2", &packed);
    assert_eq!(file.folded("trace --symbols other.tar.bz2"), NAMED);
    file.put("other.tar.bz2", &packed[..packed.len() / 2]);
    assert!(
        file.notes("stacks trace --symbols other.tar.bz2")
            .contains("other.tar.bz2 cannot be used: it is damaged")
    );
    file.put("trace.tar.bz2", packed);
    assert_eq!(file.folded("trace"), NAMED);
}

#[test]
fn a_missing_mismatched_or_damaged_file_gives_offsets_and_a_reason() {
    let file = File::new(perf_data());
    let cases = [
        (None, "Frames in server have no names: no symbol file was found; name the binaries' folder"),
        (Some(elf::write([9; 20], &["wrong"; 5])), "server is of another build than the one recorded"),
        (Some(program()[..300].to_vec()), "server cannot be used: it is damaged or not ELF"),
        (Some(Vec::new()), "server cannot be used: it is empty"),
    ];
    for (bytes, reason) in cases {
        bytes.into_iter().for_each(|bytes| file.put("server", bytes));
        assert_eq!(file.folded(&format!("trace {SYMBOLS}")), UNNAMED);
        let notes = file.notes(&format!("stacks trace {SYMBOLS}"));
        assert!(notes.contains(reason), "{notes}");
    }
    let lacking = &file.json("info trace")["stacks"]["lacking_symbols"];
    assert_eq!([&lacking[0]["module"], &lacking[1]["module"]], ["server", "[kernel.kallsyms]"]);
    assert!(file.fails(1, "stacks trace --symbols nowhere", &[]).contains("--symbols nowhere: "));
}

#[test]
fn sizes_count_and_a_return_address_belongs_to_the_call_before_it() {
    let end = BASE + elf::CODE_AT + elf::FUNCTION_BYTES;
    let file = File::new(mapped().sample(10, SERVER, &[USER, end, end]).bytes(false)).with_symbols();
    assert_eq!(file.folded(&format!("trace {SYMBOLS}")), ["main;server+0x1080 10000"]);
}

#[cfg(unix)]
#[test]
fn without_a_build_id_the_recorded_path_is_not_believed_and_no_fifo_is_opened() {
    let file = File::new("").with_symbols();
    tool(file.folder.path(), "mkfifo fifo");
    for (path, id) in [("opt/app/server", None), ("fifo", Some(BUILD_ID))] {
        let profile = mapped().map(5, 100, [BASE, 0x2000, 0], file.beside(path).to_str().unwrap(), id);
        file.put("trace", profile.sample(10, SERVER, &[USER, PARSE]).bytes(false));
        assert!(file.folded("trace")[0].ends_with("+0x1210 10000"));
        assert_eq!(file.notes("stacks trace").contains("does not say which build ran"), id.is_none());
        assert_eq!(file.folded(&format!("trace {SYMBOLS}")) == ["parse 10000"], id.is_none());
    }
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let file = File::new(perf_data());
    // Elsewhere the file would not be sparse.
    if cfg!(unix) {
        std::fs::File::create(file.beside("server")).unwrap().set_len(9 << 30).unwrap();
        assert!(
            file.notes(&format!("stacks trace {SYMBOLS}"))
                .contains("larger than runlane's limit of 8192 MiB")
        );
    }
}

#[test]
fn kallsyms_may_be_of_another_boot_and_not_of_another_build() {
    let module = 0xFFFF_FFFF_C000_0000;
    let profile = mapped().map(0, u32::MAX, [module, 0x1000, 0], "/lib/modules/6.1/my-fs.ko.xz", None);
    let file = File::new(profile.sample(10, SERVER, &[KERNEL, KERNEL_WAIT[2], module + 0x10]).bytes(false));
    let named = |list: String| {
        file.put("list", list + &format!("{module:x} t my_read\t[my_fs]\n"));
        file.folded("trace --kallsyms list").remove(0)
    };
    assert_eq!(named(kallsyms(TEXT)), "my_read;futex_wait 10000");
    assert_eq!(
        named(format!("\u{feff}$ sudo cat /proc/kallsyms\n\n{}", kallsyms(TEXT)).replace('\n', "\r\n")),
        "my_read;futex_wait 10000"
    );
    assert_eq!(named(kallsyms(TEXT + 0x20_0000)), "[my_fs]+0xffffffffc0000010;futex_wait 10000");
    assert!(
        named(kallsyms(TEXT).replace("800 T _etext", "900 T _etext"))
            .ends_with("[kernel.kallsyms]+0xffffffff81000310 10000")
    );
    assert!(file.notes("stacks trace --kallsyms list").contains("list is of another build"));
    file.put("list", "0000000000000000 T _text\n0000000000000000 T futex_wait\n");
    assert!(file.notes("stacks trace --kallsyms list").contains("only root can read them"));
}

#[test]
fn generated_code_is_named_by_a_map_or_a_dump() {
    let profile = mapped().map(5, 100, [0x7000_0000, 0x1000, 0], "//anon", None);
    let file = File::new(profile.sample(10, SERVER, &[USER, 0x7000_0010, 0x7000_0210]).bytes(false));
    assert!(file.notes(&format!("stacks trace {SYMBOLS}")).contains("perf-PID.map"));
    file.put("jit-100.dump", jitdump());
    assert_eq!(file.folded(&format!("trace {SYMBOLS}")), ["moved;[jit]+0x70000010 10000"]);
    file.put("perf-100.map", "70000000 100 old\r\n70000000 20 JS:*render app.js:3\r\n70000100 100 short\r\n");
    assert_eq!(file.folded(&format!("trace {SYMBOLS}")), ["[jit]+0x70000210;JS:*render app.js:3 10000"]);
}

#[test]
fn damaged_symbol_files_never_panic() {
    let file = File::new("");
    for seed in seeds(150) {
        let mut random = fastrand::Rng::with_seed(seed);
        for (name, mut bytes) in [("server", program()), ("kallsyms", kallsyms(TEXT).into_bytes())] {
            for _ in 0..random.usize(1..6) {
                let at = if random.bool() {
                    random.usize(..120)
                } else {
                    bytes.len() - random.usize(1..bytes.len().min(600))
                };
                bytes[at] = random.u8(..);
            }
            file.put(name, bytes);
        }
        exercise(&perf_data(), file.folder.path());
    }
}

const PROGRAM: &str = "volatile int sink;
namespace shop { struct Cart { int total(int); }; }
static inline __attribute__((always_inline)) void scan(int n) { sink += n; }
__attribute__((noinline)) int shop::Cart::total(int n) { scan(n); return 0; }
int main() { return shop::Cart().total(3); }
";

#[test]
#[ignore = "needs clang, binutils and xz"]
fn dwarf_gives_lines_and_inlined_frames_from_wherever_the_debug_file_is() {
    let file = File::new("");
    let run = |words: &str| tool(file.folder.path(), words);
    file.put("app.cpp", PROGRAM);
    run(&format!("clang -O1 -g -gz -fuse-ld=lld -Wl,--build-id=0x{ID} app.cpp -o whole"));
    let hex = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).unwrap();
    let address =
        hex(run("nm whole").lines().find(|line| line.contains("total")).unwrap().split(' ').next().unwrap());
    let segments = run("readelf -lW whole");
    let code: Vec<&str> =
        segments.lines().find(|line| line.contains("R E")).unwrap().split_whitespace().collect();
    let profile = mapped().map(5, 100, [BASE, 0x10000, 0], "/opt/app/server", Some(BUILD_ID));
    file.put(
        "trace",
        profile.sample(10, SERVER, &[USER, BASE + address - hex(code[2]) + hex(code[1])]).bytes(false),
    );
    run("objcopy --only-keep-debug whole split.debug");
    run("objcopy --strip-all --add-gnu-debuglink=split.debug whole stripped");
    run("objcopy --strip-debug split.debug mini");
    run("xz mini");
    run("objcopy --add-section .gnu_debugdata=mini.xz stripped small");
    let by_id = format!("usr/lib/debug/.build-id/{}/{}.debug", &ID[..2], &ID[2..]);
    let both = ["scan", "shop::Cart::total"];
    let layouts: [(&str, Option<&str>, &[&str]); 5] = [
        ("whole", None, &both),
        ("stripped", Some(".debug/split.debug"), &both),
        ("stripped", Some(&by_id), &both),
        ("small", None, &both[1..]),
        ("stripped", None, &[]),
    ];
    for (number, (binary, debug, expected)) in layouts.into_iter().enumerate() {
        file.put(&format!("{number}/server"), std::fs::read(file.beside(binary)).unwrap());
        debug.into_iter().for_each(|place| {
            file.put(&format!("{number}/{place}"), std::fs::read(file.beside("split.debug")).unwrap())
        });
        let frames = &file.rows(&format!("stacks trace --symbols {number}"))[0]["frames"];
        if expected.is_empty() {
            assert!(frames[0]["function"].is_null());
            assert!(
                file.notes(&format!("stacks trace --symbols {number}"))
                    .contains("Frames in server have no names: the binary has no debug information")
            );
        } else {
            assert_eq!(names(frames), expected, "{number}");
        }
        if expected.len() == 2 {
            assert_eq!([&frames[0]["line"], &frames[1]["line"]], [3, 4]);
            assert!(frames[0]["file"].as_str().unwrap().ends_with("app.cpp"));
        }
    }
    file.put("server", std::fs::read(file.beside("whole")).unwrap());
    super::viewer::check_source_keys(&file);
}
