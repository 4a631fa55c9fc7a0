//! What a later release stores is kept, whole, by this one's saves and cuts.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::harness::{File, project};
use crate::support::samples::ping_pong;

const BLOCK: &[u8] = b"\n#<!-- runlane-symbols v1 crc=0badcafe\n# c29tZSBzeW1ib2xz\n#-->\n";

fn copies_in(bytes: &[u8]) -> usize {
    bytes.windows(BLOCK.len()).filter(|window| *window == BLOCK).count()
}

#[test]
fn a_block_of_an_unknown_kind_survives_saves_and_cuts() {
    for (format, bytes) in ping_pong(20).on_linux().into_iter().filter(|(format, _)| *format != "perfetto") {
        for follows_marks in [false, true] {
            let file = File::new(&bytes);
            if follows_marks {
                file.ok("mark add trace --at 100us first", &[]);
            }
            std::fs::write(&file.path, [&file.bytes(), BLOCK].concat()).unwrap();
            assert!(file.ok("info trace", &[]).contains("a block of kind 'symbols'"), "{format}");
            file.ok("mark add trace --at 200us second", &[]);
            file.ok("mark add trace --at 300us third", &[]);
            assert_eq!(
                (copies_in(&file.bytes()), file.mark_texts().len()),
                (1, 2 + usize::from(follows_marks))
            );

            for name in ["cut", "cut.pftrace"] {
                file.ok(&format!("export trace --from 50us --to 900us -o {name}"), &[]);
                file.ok(&format!("mark add {name} --at 400us fourth"), &[]);
                file.ok(&format!("export {name} --from 90us --to 800us -o again-{name}"), &[]);
                let again = std::fs::read(file.beside(&format!("again-{name}"))).unwrap();
                assert_eq!(copies_in(&again), 1, "{format} {name}");
            }
            file.ok("mark clear trace", &[]);
            assert!(copies_in(&file.bytes()) == 1 && file.mark_texts().is_empty(), "{format}");
        }
    }
}

#[test]
fn a_piped_perf_data_keeps_such_a_block_among_its_marks() {
    const FINISHED_ROUND: u32 = 68;
    let mut payload = BLOCK.to_vec();
    payload.resize(BLOCK.len().next_multiple_of(8), b'\n');
    let header =
        [&FINISHED_ROUND.to_le_bytes()[..], &[0, 0], &(8 + payload.len() as u16).to_le_bytes()].concat();
    let file = File::new(
        [std::fs::read(project("tests/fixtures/v1/marks-pipe.data")).unwrap(), header, payload].concat(),
    );
    file.ok("mark add trace --at 200us third", &[]);
    assert_eq!((copies_in(&file.bytes()), file.mark_texts().len()), (1, 3));
}

/// The inflated plan of a text cut, and the text before its block.
fn plan_of(cut: &str) -> (Vec<u8>, &str) {
    let (events, block) = cut.split_once("\n#<!-- runlane cut").unwrap();
    let lines = block.lines().skip(1).map_while(|line| line.strip_prefix("# "));
    let packed: Vec<u8> = lines.flat_map(|line| URL_SAFE_NO_PAD.decode(line).unwrap()).collect();
    let mut plan = Vec::new();
    flate2::read::ZlibDecoder::new(&packed[..]).read_to_end(&mut plan).unwrap();
    (plan, events)
}

#[test]
fn a_section_of_an_unknown_kind_survives_a_cut_of_the_cut() {
    const SECTION: &[u8] = b"\x63\x05later";
    let cut = std::fs::read_to_string(project("tests/fixtures/v1/cut.txt")).unwrap();
    let (plan, events) = plan_of(&cut);
    let mut packer = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    packer.write_all(&[&plan, SECTION].concat()).unwrap();
    let body = format!("\n# {}", URL_SAFE_NO_PAD.encode(packer.finish().unwrap()));
    let checksum = crc32fast::hash(body.as_bytes());
    let file = File::new(format!("{events}\n#<!-- runlane cut v1 crc={checksum:08x}{body}\n#-->\n"));
    file.ok("export trace --from 200us --to 900us -o again", &[]);
    assert!(plan_of(&std::fs::read_to_string(file.beside("again")).unwrap()).0.ends_with(SECTION));
}
