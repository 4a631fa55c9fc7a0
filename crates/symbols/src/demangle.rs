//! Demangles Rust, C++ and MSVC names to what the source calls them, without parameters or hashes.

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;
use msvc_demangler::DemangleFlags;
use runlane_trace::base::contained::contained;

/// The longest name that MSVC emits. The demanglers recurse, so a longer name is left mangled.
const MAX_MANGLED_BYTES: usize = 4096;
/// The limit on a result, since back references let a short name expand without end.
const MAX_DEMANGLED_BYTES: usize = 16 << 10;

/// A string that fails a write once it is longer than [`MAX_DEMANGLED_BYTES`].
struct BoundedString(String);

impl Write for BoundedString {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

/// The demangled name, or `name` itself if it is not mangled or cannot be demangled.
pub fn demangled(name: &str) -> String {
    let mut out = BoundedString(String::new());
    let is_demangled = contained(|| match name.as_bytes() {
        bytes if bytes.len() > MAX_MANGLED_BYTES => false,
        // Rust is tried first, because its legacy names are valid C++ names too.
        [b'_', b'R' | b'Z', ..] if let Ok(symbol) = rustc_demangle::try_demangle(name) => {
            write!(out, "{symbol:#}").is_ok()
        }
        [b'_', b'Z', ..] => {
            let options = DemangleOptions::new().no_params().no_return_type();
            // The parameters are not shown, so it does no harm if they cannot be parsed.
            cpp_demangle::Symbol::with_tail(name)
                .is_ok_and(|(symbol, _)| symbol.structured_demangle(&mut out, &options).is_ok())
        }
        [b'?', ..] => msvc_demangler::demangle(name, DemangleFlags::NAME_ONLY)
            .is_ok_and(|plain| out.write_str(&plain).is_ok()),
        _ => false,
    });
    // `contained` gives `None` if a demangler panicked.
    let BoundedString(plain) = out;
    if is_demangled == Some(true) && !plain.is_empty() { plain } else { name.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_is_read_and_anything_else_is_kept() {
        assert_eq!(demangled("_ZN4core3ptr13drop_in_place17h0123456789abcdefE"), "core::ptr::drop_in_place");
        assert_eq!(demangled("_RNvCs1234_5crate4main"), "crate::main");
        assert_eq!(demangled("_ZN7android6Looper9pollInnerEi"), "android::Looper::pollInner");
        assert_eq!(demangled("?Flush@Cache@@QEAAXH@Z"), "Cache::Flush");
        let with_expression =
            "_ZSt9__fill_a1IcEN9__gnu_cxx11__enable_ifIXsrSt9__is_byteIT_E7__valueEvE6__typeEPS3_S7_RKS3_";
        assert_eq!(demangled(with_expression), "std::__fill_a1<char>");
        for plain in ["main", "_start", "_Z", "?", "_Rust"] {
            assert_eq!(demangled(plain), plain);
        }
    }
}
