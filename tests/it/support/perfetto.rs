//! Writes Perfetto traces from the field numbers of `trace.proto`.

use super::script::{Script, Step, WakeEvent};

pub fn varint(out: &mut Vec<u8>, mut value: u64) {
    while value > 127 {
        out.push(value as u8 | 128);
        value >>= 7;
    }
    out.push(value as u8);
}

pub fn number(field: u64, value: impl Into<u64>) -> Vec<u8> {
    let mut out = Vec::new();
    varint(&mut out, field << 3);
    varint(&mut out, value.into());
    out
}

pub fn nested(field: u64, parts: &[&[u8]]) -> Vec<u8> {
    let mut out = Vec::new();
    varint(&mut out, field << 3 | 2);
    varint(&mut out, parts.iter().map(|part| part.len() as u64).sum());
    parts.iter().for_each(|part| out.extend(*part));
    out
}

pub fn packet(field: &[u8]) -> Vec<u8> {
    nested(1, &[field, &number(10, 2_u32)])
}

pub fn release(release: &str) -> Vec<u8> {
    packet(&nested(45, &[&nested(1, &[&nested(3, &[release.as_bytes()])])]))
}

/// A bundle being filled.
#[derive(Default)]
pub struct Bundle {
    pub count: usize,
    lost: bool,
    events: Vec<u8>,
    columns: [Vec<u8>; 13],
    last: [u64; 2],
    names: Vec<Vec<u8>>,
}

impl Bundle {
    fn intern(&mut self, name: &[u8]) -> u64 {
        self.names.iter().position(|known| known == name).unwrap_or_else(|| {
            self.names.push(name.to_vec());
            self.names.len() - 1
        }) as u64
    }

    fn row(&mut self, chain: usize, time: u64, values: [(usize, u64); 4]) {
        varint(&mut self.columns[[1, 7][chain]], time - std::mem::replace(&mut self.last[chain], time));
        values.into_iter().for_each(|(column, value)| varint(&mut self.columns[column], value));
        self.count += 1;
    }

    pub fn compact_switch(&mut self, time: u64, state: u64, next: u32, name: &[u8]) {
        let name = self.intern(name);
        self.row(0, time, [(2, state), (3, next.into()), (4, 120), (6, name)]);
    }

    pub fn compact_waking(&mut self, time: u64, tid: u32, flags: u64, name: &[u8]) {
        let name = self.intern(name);
        self.row(1, time, [(8, tid.into()), (10, 120), (11, name), (12, flags)]);
    }

    pub fn event(&mut self, time: u64, running: u32, flags: u64, payload: &[u8]) {
        self.events.extend(nested(2, &[&number(1, time), &number(2, running), &number(5, flags), payload]));
        self.count += 1;
    }

    pub fn close(&mut self, cpu: u32) -> Vec<u8> {
        let Bundle { count, lost, events, columns, names, .. } = std::mem::take(self);
        let names = names.iter().flat_map(|name| nested(5, &[name]));
        let columns = (0..)
            .zip(&columns)
            .filter(|(_, column)| !column.is_empty())
            .flat_map(|(field, column)| nested(field, &[column]));
        let compact: Vec<u8> = names.chain(columns).collect();
        if count == 0 {
            Vec::new()
        } else {
            packet(&nested(1, &[&number(1, cpu), &events, &number(3, lost), &nested(4, &[&compact])]))
        }
    }
}

pub fn write(script: &Script, compact: bool) -> Vec<u8> {
    write_for(script, compact, "6.1.0")
}

pub fn write_for(script: &Script, compact: bool, kernel: &str) -> Vec<u8> {
    let mut out = release(kernel);
    let mut bundles: Vec<Bundle> = (0..script.cpus).map(|_| Bundle::default()).collect();
    for &(time, cpu, ref step) in &script.steps {
        let bundle = &mut bundles[cpu as usize];
        let task = |field: u64, tid: u32| {
            [nested(field, &[&script.name(tid)]), number(field + 1, tid), number(field + 2, 120_u32)].concat()
        };
        match *step {
            Step::Switch { leaves, next: Some(next), .. } if compact => {
                bundle.compact_switch(time, leaves.linux_bits(), next, &script.name(next))
            }
            Step::Switch { prev, leaves, next } => {
                let next = next.map(|next| task(5, next)).unwrap_or_default();
                bundle.event(
                    time,
                    prev,
                    1,
                    &nested(4, &[&task(1, prev), &number(4, leaves.linux_bits()), &next]),
                );
            }
            Step::Wake { by, tid, from_interrupt, event, target } => {
                match (if from_interrupt { 9 } else { 1 }, event) {
                    (flags, WakeEvent::Waking) if compact => {
                        bundle.compact_waking(time, tid, flags, &script.name(tid));
                        varint(&mut bundle.columns[9], target.into());
                    }
                    (flags, event) => bundle.event(
                        time,
                        by,
                        flags,
                        &nested(
                            if event == WakeEvent::Waking { 20 } else { 17 },
                            &[&task(1, tid), &number(5, target)],
                        ),
                    ),
                }
            }
            Step::Start { by, tid, pid } => {
                let flags = if tid == pid { 0 } else { 0x10000_u32 };
                bundle.event(
                    time,
                    by,
                    0,
                    &nested(235, &[&number(1, tid), &nested(2, &[&script.name(tid)]), &number(3, flags)]),
                );
            }
            Step::Exit { tid, .. } => bundle.event(time, tid, 0, &nested(238, &[&task(1, tid)])),
            Step::Free { tid } => bundle.event(time, 0, 0, &nested(240, &[&task(1, tid)])),
            Step::Marker { by, ref text } => {
                bundle.event(time, by, 0, &nested(3, &[&nested(2, &[text.as_bytes(), b"\n"])]))
            }
            Step::Lost(count) => {
                out.extend(bundle.close(cpu));
                out.extend(packet(&nested(34, &[&number(1, 2_u32), &nested(2, &[&number(3, count)])])));
                bundle.lost = true;
            }
            Step::Rundown { .. } => {}
        }
        if bundle.count >= 50 {
            out.extend(bundle.close(cpu));
        }
    }
    (0..).zip(&mut bundles).for_each(|(cpu, bundle)| out.extend(bundle.close(cpu)));
    out
}
