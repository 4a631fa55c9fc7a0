//! Frames that a language's runtime describes, such as a Python function's. They have names and no offsets.
//!
//! The module of such a frame is its source's file or package. Its path also says which runtime that is, and whether
//! it is a library, as `[python]/lib/json.decoder` does. So every format that stores a module keeps those facts.

use super::{Module, ModuleKind};

/// The innermost frame of a stack in which the runtime was collecting garbage.
pub const COLLECTING_FRAME: &str = "(garbage collection)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    Python,
    JavaScript,
    Java,
    Go,
    DotNet,
}

/// Whose source a runtime's frame is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceOrigin {
    pub language: Language,
    /// The code is the language's own, or a dependency's.
    pub is_library: bool,
}

/// How each language's module paths start. These are stored, so they never change.
const PREFIXES: [(Language, &str); 5] = [
    (Language::Python, "[python]/"),
    (Language::JavaScript, "[javascript]/"),
    (Language::Java, "[java]/"),
    (Language::Go, "[go]/"),
    (Language::DotNet, "[dotnet]/"),
];
const LIBRARY_FOLDER: &str = "lib/";

impl SourceOrigin {
    /// The origin of the code in the .NET assembly with this name.
    pub fn of_assembly(name: &str) -> SourceOrigin {
        let is_library = ["System", "mscorlib"].contains(&name)
            || ["System.", "Microsoft."].iter().any(|own| name.starts_with(own));
        SourceOrigin { language: Language::DotNet, is_library }
    }

    /// The path of the module that goes by `name`.
    pub fn module_path(self, name: &str) -> String {
        let prefix =
            PREFIXES.iter().find(|&&(own, _)| own == self.language).map_or("", |&(_, prefix)| prefix);
        let folder = if self.is_library { LIBRARY_FOLDER } else { "" };
        format!("{prefix}{folder}{}", name.replace(['/', '\\'], "."))
    }

    /// `None` for a module of native or generated code.
    pub fn of(module: &Module) -> Option<SourceOrigin> {
        if module.kind != ModuleKind::Jit {
            return None;
        }
        PREFIXES.iter().find_map(|&(language, prefix)| {
            let rest = module.path.strip_prefix(prefix)?;
            Some(SourceOrigin { language, is_library: rest.starts_with(LIBRARY_FOLDER) })
        })
    }
}
