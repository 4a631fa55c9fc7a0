//! A program, library or kernel that frames lie in, and what tells its build from any other.

use serde::{Deserialize, Serialize};

/// The small library that Linux maps into every process. No file holds it.
pub const VDSO: &str = "[vdso]";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Module {
    /// As the recorded machine knew it.
    pub path: String,
    pub kind: ModuleKind,
    /// Empty if the trace has none.
    pub build_id: Vec<u8>,
    /// For want of a build id.
    pub inode: Option<u64>,
    pub pdb: Option<PdbId>,
    pub stamp: Option<PeStamp>,
    /// Of a Linux kernel, which moves at each boot.
    pub anchor: Option<Anchor>,
    /// The process whose generated code it is, or one that had mapped the file.
    pub pid: Option<u32>,
    /// With an inode: when the file was first mapped, on the wall clock. One that has changed since is another build.
    pub mapped_at: Option<u64>,
    /// For generated code, on the wall clock: the earliest that its program can have started, and the end of the trace.
    pub lifetime: Option<[u64; 2]>,
}

/// It also says what a frame's offset counts from. Cuts store these numbers, so they never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ModuleKind {
    /// Offsets are into the file.
    #[default]
    Elf = 0,
    /// Offsets are the addresses that the file was linked for.
    LinkedElf = 1,
    /// Offsets are addresses in the running kernel.
    LinuxKernel = 2,
    /// The same.
    LinuxModule = 3,
    /// Offsets count from the image's base.
    Pe = 4,
    /// The same, in the Windows kernel.
    Driver = 5,
    /// Code that was generated at run time. Offsets are addresses.
    Jit = 6,
}

impl ModuleKind {
    pub const ALL: [ModuleKind; 7] = [
        ModuleKind::Elf,
        ModuleKind::LinkedElf,
        ModuleKind::LinuxKernel,
        ModuleKind::LinuxModule,
        ModuleKind::Pe,
        ModuleKind::Driver,
        ModuleKind::Jit,
    ];

    pub fn is_kernel(self) -> bool {
        matches!(self, ModuleKind::LinuxKernel | ModuleKind::LinuxModule | ModuleKind::Driver)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PdbId {
    /// Often a whole Windows path.
    pub path: String,
    /// In Windows' own byte order.
    pub guid: [u8; 16],
    pub age: u32,
}

/// What a symbol store files a Windows binary under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PeStamp {
    pub time: u32,
    pub size: u32,
}

/// Where one of the kernel's symbols was while the trace was recorded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Anchor {
    pub symbol: String,
    pub address: u64,
    /// Where its code ended, which tells one build from another. 0 if that is unknown.
    pub end: u64,
}

impl Module {
    pub fn new(path: impl Into<String>, kind: ModuleKind) -> Module {
        Module { path: path.into(), kind, ..Module::default() }
    }

    pub fn linux_kernel() -> Module {
        Module::new("[kernel.kallsyms]", ModuleKind::LinuxKernel)
    }

    pub fn jit(pid: u32) -> Module {
        Module { pid: Some(pid), ..Module::new("[jit]", ModuleKind::Jit) }
    }

    /// Whether a mapping with this path is memory that no ordinary file backs.
    pub fn is_generated_code(path: &str) -> bool {
        const ANONYMOUS: [&str; 7] =
            ["//anon", "/memfd:", "[anon:", "[heap]", "[stack", "/dev/zero", "/anon_hugepage"];
        ANONYMOUS.iter().any(|start| path.starts_with(start))
    }

    /// A 32-bit process has a vDSO of its own kind, which the kernel calls by the same name.
    pub fn path_of_mapping(path: String, start: u64) -> String {
        if path == VDSO && start <= u32::MAX.into() { "[vdso32]".to_owned() } else { path }
    }

    pub fn name(&self) -> &str {
        base_name(&self.path)
    }
}

/// Without its folders, of either system's kind.
pub fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
