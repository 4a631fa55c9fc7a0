//! What the name of an export says of its content: `cut.pftrace`, `cut.etl.zip`, `cut.csv.gz`.

use std::path::Path;

use runlane_trace::format::container::{Archive, Codec};

use super::ExportFormat;

/// Kinds of file that an export cannot be. A trace under such a name would open in nothing.
const FOREIGN: [&str; 16] = [
    "svg", "png", "jpg", "jpeg", "gif", "pdf", "md", "xml", "xls", "xlsx", "ods", "docx", "tsv", "7z", "rar",
    "lz4",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Compressed(Codec),
    Archived(Archive),
}

pub struct Name {
    /// Outermost first.
    pub packings: Vec<Packing>,
    /// What is left without their extensions.
    pub inner: String,
    /// Of that, in lower case.
    pub extension: String,
}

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

impl Name {
    pub fn of(path: &Path) -> Name {
        let mut inner = Path::new(path.file_name().unwrap_or_default());
        let mut packings = Vec::new();
        loop {
            let extension = inner.extension().unwrap_or_default().to_string_lossy().to_lowercase();
            if packings_of(&extension).is_empty() {
                return Name { packings, inner: inner.to_string_lossy().into_owned(), extension };
            }
            packings.extend(packings_of(&extension));
            inner = Path::new(inner.file_stem().unwrap_or_default());
        }
    }

    /// The format that it names, or else the native one.
    pub fn format(&self) -> ExportFormat {
        match self.extension.as_str() {
            "csv" => ExportFormat::Csv,
            "json" => ExportFormat::Json,
            "pftrace" | "perfetto-trace" | "perfetto" | "pb" => ExportFormat::Perfetto,
            _ => ExportFormat::Native,
        }
    }

    /// Why a trace whose own extension is `own` cannot be exported under this name.
    pub fn objection(&self, own: &str) -> Option<String> {
        let reason = match self.extension.as_str() {
            "etl" if own != "etl" => "only an ETL can be cut to an ETL".to_owned(),
            "html" | "htm" if own != "txt" => "only a systrace page can be cut to a page".to_owned(),
            "svg" => "an export is no picture, though `runlane snapshot --format svg` prints one".to_owned(),
            other if FOREIGN.contains(&other) => format!("runlane cannot write a .{other} file"),
            _ => return None,
        };
        Some(format!("{reason}; name the file .{own}, .pftrace, .csv or .json"))
    }
}
