//! The part of a finding's summary that says where in the user's code a thread was.

use runlane_analysis::code::{Code, Function, FunctionId, Layer, system_call_of, without_copy_suffix};
use runlane_analysis::diagnosis::{Cause, FindingStack, HotSpot, Role};

use super::sentences::Wording;
use crate::report::code::{module_label, steps};
use crate::report::explain::listed;
use crate::report::text::printable;

impl Wording<'_> {
    pub(super) fn stack(&self, role: Role) -> Option<&FindingStack> {
        self.finding.stacks.iter().find(|stack| stack.role == role)
    }

    /// ` in parse (json.c:41) ← handle, calling read` for the thread with this role, or nothing.
    pub(super) fn place(&self, role: Role) -> String {
        self.stack(role).map(|stack| self.place_of(stack)).unwrap_or_default()
    }

    pub(super) fn place_of(&self, stack: &FindingStack) -> String {
        let Some(code) = self.loaded.code else { return String::new() };
        let spot = &stack.code;
        let name = |function: FunctionId| {
            let Function { name, layer, is_from_runtime, .. } = &code.functions[function];
            // The C library's own name for `read` is `__GI___libc_read`.
            let call = if *layer == Layer::Runtime && !is_from_runtime { system_call_of(name) } else { None };
            self.short(&printable(call.unwrap_or(without_copy_suffix(name))))
        };
        let mut names: Vec<String> =
            spot.functions.iter().take(self.brevity.max_functions).map(|&own| name(own)).collect();
        if let (Some(first), Some(line)) = (names.first_mut(), source_line(code, spot)) {
            *first += &format!(" ({})", self.short(&line));
        }
        match spot.callee {
            // The sentence names the call anyway, and its wrapper in the C library says no more.
            Some(callee) if names.is_empty() && self.is_said_by_the_call(stack, callee) => String::new(),
            Some(_) if names.is_empty() && self.finding.is_work_on_memory && stack.role == Role::Loser => {
                String::new()
            }
            Some(callee) if names.is_empty() => format!(" in {}", name(callee)),
            Some(callee)
                if stack.is_running
                    && self.finding.kernel.is_none()
                    && self.finding.cause != Cause::Gc
                    && !self.finding.is_work_on_memory =>
            {
                format!(" in {}, calling {}", names.join(" ← "), name(callee))
            }
            _ if !names.is_empty() => format!(" in {}", names.join(" ← ")),
            // The modules of an import are in its sentence already.
            _ if stack.is_running && !spot.modules.is_empty() && self.finding.cause != Cause::Imports => {
                let with_share = |&(module, percent): &(u32, u64)| {
                    let name = printable(module_label(Some(&code.functions.modules[module as usize])));
                    format!("{} ({percent}%)", self.short(&name))
                };
                format!(" in {}", listed(spot.modules.iter().map(with_share), usize::MAX, ", ", " and "))
            }
            _ => String::new(),
        }
    }
}

/// The file, without its folder, and the line of the spot's innermost function: `json.c:41`.
fn source_line(code: &Code, spot: &HotSpot) -> Option<String> {
    let function = *spot.functions.first()?;
    let symbol = steps(code, spot.stack).find(|step| step.function == function)?.symbol?;
    let file = symbol.file.as_deref()?.rsplit(['/', '\\']).next()?;
    Some(printable(&format!("{file}:{}", symbol.line?)))
}
