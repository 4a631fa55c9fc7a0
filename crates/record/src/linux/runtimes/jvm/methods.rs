//! Names HotSpot's methods, finds their lines, and tells the user's classes from libraries'.

use std::sync::Arc;

use runlane_trace::stacks::{Language, SourceOrigin};
use rustc_hash::FxHashMap;

use super::structs::Vm;
use crate::linux::runtimes::frames::{FrameTable, SourceFrame};
use crate::linux::runtimes::memory::at;

const MAX_METHODS: usize = 200_000;
const MAX_LINE_TABLE_BYTES: usize = 16 << 10;
const HAS_LINE_TABLE: u64 = 1;
/// The platform, the languages on it, and the publishers of widely used libraries and launchers.
const LIBRARY_PACKAGES: &str = "java javax jakarta jdk sun com/sun kotlin kotlinx scala groovy clojure akka reactor \
    okhttp3 okio junit org/junit org/testng org/gradle org/apache org/eclipse org/springframework org/hibernate org/jboss \
    org/codehaus org/slf4j ch/qos com/google com/fasterxml io/netty io/grpc io/quarkus io/vertx io/micronaut";
/// A package that starts like a reversed domain name says who published it.
const DOMAINS: [&str; 8] = ["com", "org", "net", "io", "dev", "de", "ch", "edu"];

pub struct Method {
    /// With slashes: `java/lang/Thread`.
    pub class: String,
    pub name: String,
    source_file: String,
    /// The address of its bytecode.
    pub bytecode: u64,
    /// The first bytecode index of each line, and that line.
    lines: Vec<(u32, u32)>,
    /// The method's `ConstMethod` and its name's index. They change if HotSpot reuses the address for another method.
    identity: (u64, u64),
}

/// A method, and the index of the bytecode that it is at.
pub type Activation = (Arc<Method>, Option<u32>);

pub struct Methods {
    frames: Arc<FrameTable>,
    /// By address, each with the time at which it was last seen to be there.
    known: FxHashMap<u64, (Arc<Method>, u64)>,
    /// The publisher of the class whose `main` runs, once that has been seen. Empty if it names none.
    main_publisher: Option<String>,
}

fn is_well_known(class: &str) -> bool {
    LIBRARY_PACKAGES
        .split(' ')
        .any(|package| class.strip_prefix(package).is_some_and(|rest| rest.starts_with('/')))
}

/// `com/acme`, for a class in a package that starts like a domain name.
fn publisher(class: &str) -> Option<&str> {
    let (end, _) = class.match_indices('/').nth(1)?;
    DOMAINS.contains(&class.split('/').next()?).then_some(&class[..end])
}

/// Decodes the pairs of steps in bytecode index and line that follow a method's bytecode.
fn line_table(vm: &Vm, mut bytes: &[u8]) -> Vec<(u32, u32)> {
    const LONG_STEP: u8 = 0xFF;
    let mut next_step = || {
        let signed = |zigzag: u32| (zigzag >> 1) as i32 ^ -((zigzag & 1) as i32);
        match *bytes.split_off_first()? {
            0 => None,
            LONG_STEP => Some((signed(vm.compressed(&mut bytes)?), signed(vm.compressed(&mut bytes)?))),
            both => Some((i32::from(both >> 3), i32::from(both & 7))),
        }
    };
    let mut lines = Vec::new();
    let mut last = (0_u32, 0_u32);
    while let Some((index_step, line_step)) = next_step() {
        last = (last.0.wrapping_add_signed(index_step), last.1.wrapping_add_signed(line_step));
        lines.push(last);
    }
    lines.sort_unstable();
    lines
}

fn identity(vm: &Vm, method: u64) -> Option<(u64, u64)> {
    let constant_part = vm.pointer(method, "Method::_constMethod")?;
    Some((constant_part, vm.number(constant_part, "ConstMethod::_name_index")?))
}

impl Method {
    fn read(vm: &Vm, identity @ (constant_part, name_index): (u64, u64)) -> Option<Method> {
        let pool = vm.pointer(constant_part, "ConstMethod::_constants")?;
        let class = vm.pointer(pool, "ConstantPool::_pool_holder")?;
        // Only a real method's pool and class point at each other.
        if vm
            .pointer(class, "InstanceKlass::_constants")
            .is_none_or(|own| vm.pointer(own, "ConstantPool::_pool_holder") != Some(class))
        {
            return None;
        }
        let source_index = vm
            .number(pool, "ConstantPool::_source_file_name_index")
            .or_else(|| vm.number(class, "InstanceKlass::_source_file_name_index"));
        let bytecode = vm.after(constant_part, "ConstMethod")?;
        let mut lines = Vec::new();
        if vm.number(constant_part, "ConstMethod::_flags")? & HAS_LINE_TABLE != 0 {
            let length = vm.number(constant_part, "ConstMethod::_code_size")?;
            // No bytecode has more than a few bytes of the table.
            let table = vm.memory.up_to(
                at(bytecode, length),
                (4 * length.min(1 << 16) as usize + 16).min(MAX_LINE_TABLE_BYTES),
            );
            lines = line_table(vm, &table);
        }
        Some(Method {
            class: vm.symbol(vm.pointer(class, "Klass::_name")?)?,
            name: vm.constant(pool, name_index)?,
            source_file: source_index.and_then(|index| vm.constant(pool, index)).unwrap_or_default(),
            bytecode,
            lines,
            identity,
        })
    }

    /// Java's own stack traces leave out the glue behind lambdas and method handles.
    fn is_hidden(&self) -> bool {
        self.class.contains("$$Lambda")
            || self.class.starts_with("java/lang/invoke/")
                && (self.class.contains("LambdaForm$") || self.class.ends_with("$Holder"))
    }
}

impl Methods {
    pub fn new(frames: Arc<FrameTable>) -> Methods {
        Methods { frames, known: FxHashMap::default(), main_publisher: None }
    }

    /// `None` if there is no method at `address`. One that was seen there at `fresh_since` or later is not read again.
    pub fn at(&mut self, vm: &Vm, address: u64, fresh_since: u64, now: u64) -> Option<Arc<Method>> {
        if let Some((method, seen_at)) = self.known.get_mut(&address) {
            // Once the process has ended nothing can be read, and nothing has changed either.
            if *seen_at >= fresh_since || identity(vm, address).is_none_or(|own| own == method.identity) {
                *seen_at = if *seen_at >= fresh_since { *seen_at } else { now };
                return Some(Arc::clone(method));
            }
        }
        if self.known.len() == MAX_METHODS {
            self.known.clear();
        }
        let method = Arc::new(Method::read(vm, identity(vm, address)?)?);
        self.known.insert(address, (Arc::clone(&method), now));
        Some(method)
    }

    fn is_library(&self, class: &str) -> bool {
        let is_anothers = |own: &str| publisher(class).is_some_and(|publisher| publisher != own);
        is_well_known(class) || self.main_publisher.as_deref().is_some_and(is_anothers)
    }

    fn source_frame(&self, (method, index): &Activation) -> SourceFrame {
        let (package, class) = method.class.rsplit_once('/').unwrap_or(("", &method.class));
        let started_lines =
            index.map_or(0, |index| method.lines.partition_point(|&(start, _)| start <= index));
        let has_folder = !package.is_empty() && !method.source_file.is_empty();
        SourceFrame {
            origin: SourceOrigin { language: Language::Java, is_library: self.is_library(&method.class) },
            module: if package.is_empty() { class } else { package }.to_owned(),
            function: format!("{class}.{}", method.name),
            file: if has_folder {
                format!("{package}/{}", method.source_file)
            } else {
                method.source_file.clone()
            },
            line: method.lines[..started_lines].last().map_or(0, |&(_, line)| line),
        }
    }

    /// The made-up addresses of a stack, innermost first.
    pub fn addresses(&mut self, stack: &[Activation]) -> Vec<u64> {
        if self.main_publisher.is_none()
            && let Some((outermost, _)) = stack.last()
            && outermost.name == "main"
            && !is_well_known(&outermost.class)
        {
            self.main_publisher = Some(publisher(&outermost.class).unwrap_or_default().to_owned());
        }
        let shown = stack.iter().filter(|(method, _)| !method.is_hidden());
        shown.map(|activation| self.frames.address_of(self.source_frame(activation))).collect()
    }
}
