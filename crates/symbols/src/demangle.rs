//! Rust, C++ and MSVC names as they are written in the source, without parameters or hashes.

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;
use msvc_demangler::DemangleFlags;
use runlane_trace::base::contained::contained;

/// MSVC's own limit. The demanglers recurse, so a longer name is left as it is.
const LONGEST_MANGLED: usize = 4096;
/// Back references let a short name unfold without end.
const LONGEST_DEMANGLED: usize = 16 << 10;

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_DEMANGLED { Err(fmt::Error) } else { Ok(()) }
    }
}

pub fn demangled(name: &str) -> String {
    let mut out = Bounded(String::new());
    let is_done = contained(|| match name.as_bytes() {
        bytes if bytes.len() > LONGEST_MANGLED => false,
        // Rust's older names are valid C++ ones too.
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
    if is_done == Some(true) && !out.0.is_empty() { out.0 } else { name.to_owned() }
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
