//! Gives each frame that a runtime or the kernel describes by name a made-up address, which a `runlane:frame` record
//! then defines.

use parking_lot::Mutex;
use runlane_trace::stacks::{Language, Module, SourceOrigin, TRUNCATION_ADDRESS};
use rustc_hash::FxHashMap;

use crate::linux::own_events;
use crate::linux::records::Task;

/// No code can lie at these addresses, so perf shows them as unknown frames.
const FIRST_ADDRESS: u64 = u64::from_be_bytes(*b"fr\0\0\0\0\0\0");
/// Bounds the recorder's memory where a program makes up functions without end. A stack is cut off at any later frame.
const MAX_FRAMES: usize = 500_000;

fn is_made_up(address: u64) -> bool {
    (FIRST_ADDRESS..FIRST_ADDRESS + MAX_FRAMES as u64).contains(&address)
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceFrame {
    pub origin: SourceOrigin,
    /// The file or package, as the language names it.
    pub module: String,
    pub function: String,
    /// Empty if it is unknown.
    pub file: String,
    /// 0 if it is unknown.
    pub line: u32,
}

impl SourceFrame {
    /// A frame that is no function, but says what the runtime was doing.
    pub fn of_runtime(language: Language, words: &str) -> SourceFrame {
        SourceFrame {
            origin: SourceOrigin { language, is_library: true },
            module: "runtime".to_owned(),
            function: words.to_owned(),
            file: String::new(),
            line: 0,
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum NamedFrame {
    Source(SourceFrame),
    /// A function of the kernel.
    Kernel(String),
}

impl NamedFrame {
    fn record(&self, task: Task, time: u64, address: u64) -> Vec<u8> {
        let (module, function, file, line) = match self {
            NamedFrame::Source(frame) => {
                (frame.origin.module_path(&frame.module), &frame.function, &*frame.file, frame.line)
            }
            NamedFrame::Kernel(function) => (Module::linux_kernel().path, function, "", 0),
        };
        own_events::frame(task, time, address, line, [&module, function, file].map(str::as_bytes))
    }
}

#[derive(Default)]
struct Frames {
    addresses: FxHashMap<NamedFrame, u64>,
    /// In the order of their addresses. Each is taken out when its record is written.
    unwritten: Vec<Option<NamedFrame>>,
}

#[derive(Default)]
pub struct FrameTable(Mutex<Frames>);

impl FrameTable {
    pub fn address_of(&self, frame: SourceFrame) -> u64 {
        self.address_of_named(NamedFrame::Source(frame))
    }

    pub fn address_in_kernel(&self, function: &str) -> u64 {
        self.address_of_named(NamedFrame::Kernel(function.to_owned()))
    }

    fn address_of_named(&self, frame: NamedFrame) -> u64 {
        let Frames { addresses, unwritten } = &mut *self.0.lock();
        if let Some(&address) = addresses.get(&frame) {
            return address;
        }
        if unwritten.len() == MAX_FRAMES {
            return TRUNCATION_ADDRESS;
        }
        let address = FIRST_ADDRESS + unwritten.len() as u64;
        unwritten.push(Some(frame.clone()));
        addresses.insert(frame, address);
        address
    }

    /// Adds to `out` the record of each frame in `chain` that has had none yet.
    pub fn define(&self, chain: &[u64], task: Task, time: u64, out: &mut Vec<u8>) {
        let mut made_up = chain.iter().filter(|&&address| is_made_up(address)).peekable();
        if made_up.peek().is_none() {
            return;
        }
        let unwritten = &mut self.0.lock().unwritten;
        for &address in made_up {
            if let Some(frame) = unwritten.get_mut((address - FIRST_ADDRESS) as usize).and_then(Option::take)
            {
                out.extend(frame.record(task, time, address));
            }
        }
    }
}
