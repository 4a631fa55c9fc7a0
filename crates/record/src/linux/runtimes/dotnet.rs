//! .NET: methods, from the map that its runtime writes.

use runlane_trace::stacks::SourceOrigin;

use super::frames::SourceFrame;
use super::host::{self, Host};
use super::perf_map::{CodeNames, GeneratedCode, PerfMap};
use super::{Attempt, Look, NativeStack, Runtime};

struct DotNet(PerfMap);

pub fn attach(host: &Host) -> Attempt {
    if host.library("libcoreclr.so").is_none() {
        return Attempt::Absent;
    }
    let are_files_ours = host.runtimes.flags.caused_dotnet_files(host);
    let Some(map) = PerfMap::of(host, Box::new(MethodNames), || are_files_ours) else {
        return Attempt::Failed(
            ".NET wrote no map of its code, so methods have no names. Start it under `runlane record`, or with DOTNET_PerfMapEnabled=3.".to_owned(),
        );
    };
    // Releases before 8 list their assemblies in a second file.
    let list_name = format!("perfinfo-{}.map", host.pid);
    if are_files_ours
        && let Some((_, path)) = host::open_files(host.pid).find(|(_, path)| path.ends_with(&list_name))
    {
        let _ = std::fs::remove_file(host::from_outside(host.pid, &path));
    }
    Attempt::Attached(Box::new(DotNet(map)))
}

/// Parses `instance void [Shop] Shop.Cart::Add(int32)[OptimizedTier1]`.
fn parse_name(name: &str) -> Option<SourceFrame> {
    let (before, after) = name.split_once("::")?;
    // A type within a signature has no space after its assembly.
    let (up_to_assembly, class) = before.rsplit_once("] ")?;
    let assembly = up_to_assembly.rsplit('[').next()?;
    let class = class.split(['`', '[']).next()?.rsplit('.').next()?;
    let method = after.split('(').next()?;
    Some(SourceFrame {
        origin: SourceOrigin::of_assembly(assembly),
        module: assembly.to_owned(),
        function: format!("{class}.{method}"),
        file: String::new(),
        line: 0,
    })
}

pub struct MethodNames;

impl CodeNames for MethodNames {
    fn frames(&mut self, code: &GeneratedCode, _: u64) -> Vec<SourceFrame> {
        parse_name(&code.name).into_iter().collect()
    }
}

impl Runtime for DotNet {
    fn look(&mut self, look: &mut Look) {
        if look.has_moved {
            self.0.read_new_lines();
        }
    }

    fn add_frames(&mut self, stack: &mut NativeStack) {
        self.0.add_frames(stack, |_| false);
    }
}
