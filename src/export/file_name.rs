//! What an export's file name says about its format and packing: `cut.pftrace`, `cut.etl.zip`, `cut.csv.gz`.

use std::path::Path;

use runlane_trace::format::container::{Archive, Codec};

use super::ExportFormat;

/// Extensions of formats that runlane cannot write. No program would open a trace under such a name.
const UNSUPPORTED_EXTENSIONS: [&str; 16] = [
    "svg", "png", "jpg", "jpeg", "gif", "pdf", "md", "xml", "xls", "xlsx", "ods", "docx", "tsv", "7z", "rar",
    "lz4",
];

/// One layer of compression or archiving.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Compressed(Codec),
    Archived(Archive),
}

pub struct ExportName {
    /// Outermost first.
    pub packings: Vec<Packing>,
    /// The file name without the packings' extensions.
    pub inner: String,
    /// The extension of `inner`, in lower case.
    pub extension: String,
}

/// The packings that one extension stands for, outermost first.
fn packings_of(extension: &str) -> &'static [Packing] {
    use Packing::{Archived, Compressed};
    match extension {
        "gz" => &[Compressed(Codec::Gzip)],
        "zst" | "zstd" => &[Compressed(Codec::Zstd)],
        "xz" => &[Compressed(Codec::Xz)],
        "bz2" => &[Compressed(Codec::Bzip2)],
        "zip" => &[Archived(Archive::Zip)],
        "tar" => &[Archived(Archive::Tar)],
        "tgz" => &[Compressed(Codec::Gzip), Archived(Archive::Tar)],
        _ => &[],
    }
}

impl ExportName {
    pub fn parse(path: &Path) -> ExportName {
        let mut inner = Path::new(path.file_name().unwrap_or_default());
        let mut packings = Vec::new();
        loop {
            let extension = inner.extension().unwrap_or_default().to_string_lossy().to_lowercase();
            if packings_of(&extension).is_empty() {
                return ExportName { packings, inner: inner.to_string_lossy().into_owned(), extension };
            }
            packings.extend(packings_of(&extension));
            inner = Path::new(inner.file_stem().unwrap_or_default());
        }
    }

    /// The format that the extension names, or else the native one.
    pub fn format(&self) -> ExportFormat {
        match self.extension.as_str() {
            "csv" => ExportFormat::Csv,
            "json" => ExportFormat::Json,
            "pftrace" | "perfetto-trace" | "perfetto" | "pb" => ExportFormat::Perfetto,
            _ => ExportFormat::Native,
        }
    }

    /// Why a trace whose format has `native_extension` cannot be exported under this name, if it cannot.
    pub fn why_unsuitable(&self, native_extension: &str) -> Option<String> {
        let reason = match self.extension.as_str() {
            "etl" if native_extension != "etl" => "only an ETL can be cut to an ETL".to_owned(),
            "html" | "htm" if native_extension != "txt" => {
                "only a systrace page can be cut to an HTML page".to_owned()
            }
            "svg" => {
                "an export cannot be a picture, though `runlane snapshot --format svg` prints one".to_owned()
            }
            other if UNSUPPORTED_EXTENSIONS.contains(&other) => {
                format!("runlane cannot write a .{other} file")
            }
            _ => return None,
        };
        Some(format!("{reason}; name the file .{native_extension}, .pftrace, .csv or .json"))
    }
}
