//! A program, library or kernel that frames lie in, and what tells its build from any other.

use serde::{Deserialize, Serialize};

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
    /// The process whose generated code it is.
    pub pid: Option<u32>,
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

    pub fn name(&self) -> &str {
        base_name(&self.path)
    }
}

/// Without its folders, of either system's kind.
pub fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
