//! Writes trace.dat files from the layouts of `trace-cmd.dat.v6` and `trace-cmd.dat.v7`.

use std::io::Write;

use super::kernel::Kernel;
use super::script::{Script, Step};

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    Six,
    /// With `none`, `zstd` or `zlib`.
    Seven(&'static str),
}

pub struct Options {
    pub kernel: Kernel,
    pub version: Version,
    pub page_size: usize,
    pub options: Vec<(u16, Vec<u8>)>,
    pub clock: &'static str,
    /// In version 7, instances that recorded the same events again.
    pub instances: usize,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            kernel: Kernel::default(),
            version: Version::Six,
            page_size: 4096,
            options: Vec::new(),
            clock: "local",
            instances: 0,
        }
    }
}

fn pages(script: &Script, cpu: u32, options: &Options) -> Vec<u8> {
    let kernel = &options.kernel;
    let header = |kind: u64, delta: u64| {
        kernel.number(if kernel.big_endian { kind << 27 | delta } else { delta << 5 | kind }, 4)
    };
    // A start time, the events lost before it, and its events.
    let mut pages: Vec<(u64, Option<u32>, Vec<u8>)> = Vec::new();
    let mut last = 0;
    let mut lost = None;
    for (time, _, step) in script.steps.iter().filter(|step| step.1 == cpu) {
        if let Step::Lost(count) = step {
            lost = Some(*count);
        }
        let Some((event, _, payload)) = kernel.payload(script, step) else { continue };
        let stack = kernel.stack_after(event, &payload);
        if lost.is_some()
            || pages.last().is_none_or(|page| {
                page.2.len() + payload.len() + stack.as_ref().map_or(0, Vec::len) + 48 > options.page_size
            })
        {
            pages.push((*time, lost.take(), Vec::new()));
            last = *time;
        }
        let events = &mut pages.last_mut().unwrap().2;
        let mut delta = time - std::mem::replace(&mut last, *time);
        if delta >= 1 << 27 {
            events.extend(
                [header(30, delta % (1 << 27)), kernel.number(std::mem::take(&mut delta) >> 27, 4)].concat(),
            );
        }
        events.extend(if payload.len() <= 112 {
            header(payload.len() as u64 / 4, delta)
        } else {
            [header(0, delta), kernel.number(payload.len() + 4, 4)].concat()
        });
        events.extend(payload);
        events
            .extend(stack.into_iter().flat_map(|stack| [header(stack.len() as u64 / 4, 0), stack].concat()));
    }
    let page = |(time, lost, events): (u64, Option<u32>, Vec<u8>)| {
        let commit = events.len() | if lost.is_some() { 3 << 30 } else { 0 };
        let mut page = [
            kernel.number(time, 8),
            kernel.number(commit, kernel.long),
            events,
            kernel.number(lost.unwrap_or(0), kernel.long),
        ]
        .concat();
        page.resize(options.page_size, 0);
        page
    };
    pages.into_iter().flat_map(page).collect()
}

pub fn write(script: &Script, options: &Options) -> Vec<u8> {
    let kernel = &options.kernel;
    let option = |id: u16, data: &[u8]| [kernel.number(id, 2), kernel.sized(data, 4)].concat();
    let mut listed: Vec<u8> = options.options.iter().flat_map(|(id, data)| option(*id, data)).collect();
    let align = |out: &mut Vec<u8>| out.resize(out.len().next_multiple_of(options.page_size), 0);
    let cpus: Vec<Vec<u8>> = (0..script.cpus).map(|cpu| pages(script, cpu, options)).collect();

    let Version::Seven(compression) = options.version else {
        let start = [
            kernel.preamble("6", options.page_size),
            kernel.descriptions().concat(),
            kernel.number(script.cpus, 4),
        ]
        .concat();
        let mut out =
            [&start[..], b"options  \0", &listed, &option(4, b""), &[0, 0], b"flyrecord\0"].concat();
        let clock = kernel.sized(format!("[{}]", options.clock), 8);
        let mut offset = (out.len() + 16 * cpus.len() + clock.len()).next_multiple_of(options.page_size);
        for data in &cpus {
            out.extend([kernel.number(offset, 8), kernel.number(data.len(), 8)].concat());
            offset += data.len();
        }
        out.extend(clock);
        align(&mut out);
        return [out, cpus.concat()].concat();
    };

    let is_packed = compression != "none";
    let block = |plain: &[u8]| {
        let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        zlib.write_all(plain).unwrap();
        let packed = if compression == "zlib" {
            zlib.finish().unwrap()
        } else {
            zstd::bulk::compress(plain, 1).unwrap()
        };
        [kernel.number(packed.len(), 4), kernel.number(plain.len(), 4), packed].concat()
    };
    let section = |id: u16, packed: bool, size: usize| {
        [kernel.number(id, 2), kernel.number(u8::from(packed), 2), vec![0; 4], kernel.number(size, 8)]
            .concat()
    };
    let mut out =
        [&kernel.preamble("7", options.page_size), compression.as_bytes(), b"\0\0", &[0; 8]].concat();
    let pointer_at = out.len() - 8;
    for (id, description) in (16..).zip(kernel.descriptions()) {
        let content = if is_packed { block(&description) } else { description };
        listed.extend(option(id, &kernel.number(out.len(), 8)));
        out.extend([section(id, is_packed, content.len()), content].concat());
    }
    for instance in 0..=options.instances {
        let section_at = out.len();
        let name = "i".repeat(instance);
        out.extend([0; 16]);
        let mut buffer = [
            &kernel.number(section_at, 8),
            name.as_bytes(),
            b"\0",
            options.clock.as_bytes(),
            b"\0",
            &kernel.number(options.page_size, 4),
            &kernel.number(script.cpus, 4),
        ]
        .concat();
        for (cpu, data) in cpus.iter().enumerate() {
            align(&mut out);
            let blocks: Vec<Vec<u8>> = data.chunks(2 * options.page_size).map(block).collect();
            let stored = if is_packed { blocks.concat() } else { data.clone() };
            buffer.extend(
                [kernel.number(cpu, 4), kernel.number(out.len(), 8), kernel.number(stored.len(), 8)].concat(),
            );
            out.extend(if is_packed { kernel.number(blocks.len(), 4) } else { Vec::new() });
            out.extend(stored);
        }
        let header = section(3, is_packed, out.len() - section_at - 16);
        super::etl::put(&mut out, section_at, &header);
        listed.extend(option(3, &buffer));
    }
    listed.extend([option(8, &kernel.number(script.cpus, 4)), option(0, &[0; 8])].concat());
    let options_at = kernel.number(out.len(), 8);
    super::etl::put(&mut out, pointer_at, &options_at);
    [out, section(0, false, listed.len()), listed].concat()
}
