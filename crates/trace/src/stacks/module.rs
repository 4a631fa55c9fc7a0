//! Modules: the programs, libraries and kernels that frames lie in, with what tells one build from another.

use serde::{Deserialize, Serialize};

/// The small library that Linux maps into every process. No file holds it.
pub const VDSO: &str = "[vdso]";

/// One build of a binary, or one process's generated code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Module {
    /// The path on the recorded machine.
    pub path: String,
    pub kind: ModuleKind,
    /// The ELF build id. Empty if the trace has none.
    pub build_id: Vec<u8>,
    /// The file's inode, which identifies it where there is no build id.
    pub inode: Option<u64>,
    /// The PDB of a Windows binary.
    pub pdb: Option<PdbId>,
    pub stamp: Option<PeStamp>,
    /// Locates a Linux kernel, which is loaded at another address on each boot.
    pub anchor: Option<Anchor>,
    /// The process that generated the code, or for a file, a process that had it mapped.
    pub pid: Option<u32>,
    /// For a module with an inode: when the file was first mapped, in nanoseconds since 1970. A file that has changed
    /// since then is another build.
    pub mapped_at: Option<u64>,
    /// For generated code, in nanoseconds since 1970: the earliest that its program can have started, and the end of
    /// the trace.
    pub lifetime: Option<[u64; 2]>,
}

/// The kind of a module, which also says what a frame's offset counts from. Cuts (exported time ranges of traces) store
/// these numbers, so they never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ModuleKind {
    /// An ELF file. Offsets are into the file.
    #[default]
    Elf = 0,
    /// An ELF file. Offsets are the addresses that the file was linked for.
    LinkedElf = 1,
    /// Offsets are addresses in the running kernel.
    LinuxKernel = 2,
    /// A Linux kernel module. Offsets are addresses in the running kernel.
    LinuxModule = 3,
    /// A Windows program or library. Offsets count from the image's base.
    Pe = 4,
    /// An image in the Windows kernel. Offsets count from the image's base.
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

/// What identifies the PDB file with a Windows binary's symbols.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PdbId {
    /// The PDB's name as the binary gives it, which is often a whole Windows path.
    pub path: String,
    /// The GUID, in Windows' own byte order.
    pub guid: [u8; 16],
    pub age: u32,
}

/// The link time and the image size, under which a symbol store files a Windows binary.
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
    /// The address at which the kernel's code ended, which tells one build from another. 0 if that is unknown.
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

    /// The module path for a mapping at `start`. It is `path`, except for the vDSO of a 32-bit process, which is a
    /// different library that the kernel calls by the same name.
    pub fn path_of_mapping(path: String, start: u64) -> String {
        if path == VDSO && start <= u32::MAX.into() { "[vdso32]".to_owned() } else { path }
    }

    pub fn name(&self) -> &str {
        base_name(&self.path)
    }
}

/// The last part of a Unix or a Windows path.
pub fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
