//! Writes a flame graph as SVG. It has no script; each box's figures are in its tooltip.

use std::io::{self, Write};

use runlane_analysis::code::{Flame, FlameNode};

use crate::report::code::{function_name, module_label};
use crate::report::rows::Scale;
use crate::report::text::{printable, shortened, xml_text};

// All sizes are in pixels.
const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const ROW_HEIGHT: f64 = 18.0;
const HEADER_HEIGHT: f64 = 56.0;
const CHAR_WIDTH: f64 = 7.25;
/// A narrower box is left out, and so are its callees.
const MIN_BOX_WIDTH: f64 = 0.2;
/// A box with room for fewer characters gets no label.
const MIN_LABEL_CHARS: usize = 3;

/// Warm for running and cool for waiting, and paler in the kernel. A hash of the name varies the shade, so a
/// function always has the same one.
fn colour(scale: Scale, node: FlameNode) -> String {
    let Some(function) = node.function.map(|function| &scale.code.functions[function]) else {
        return "#d4d4d8".to_owned();
    };
    let hash = crc32fast::hash(function.name.as_bytes());
    let is_mostly_off_cpu = node.weight.off_cpu > node.weight.total / 2;
    let [red, green, blue]: [u32; 3] = match (is_mostly_off_cpu, function.layer.is_kernel()) {
        (false, false) => [240, 140, 70],
        (false, true) => [240, 200, 110],
        (true, false) => [105, 160, 230],
        (true, true) => [160, 205, 220],
    };
    // Different bits of the hash vary each channel. The ranges are small enough that no channel passes 255.
    format!("#{:02x}{:02x}{:02x}", red + hash % 16, green + (hash >> 8) % 36, blue + (hash >> 16) % 26)
}

pub fn write(scale: Scale, flame: &Flame, title: &str, out: &mut dyn Write) -> io::Result<()> {
    let pixels = |weight: u64| (WIDTH - 2.0 * MARGIN) * weight as f64 / scale.whole.max(1) as f64;
    let shown = || flame.nodes().filter(|node| node.depth == 0 || pixels(node.weight.total) >= MIN_BOX_WIDTH);
    let rows = f64::from(shown().map(|node| node.depth).max().unwrap_or(0) + 1);
    let height = HEADER_HEIGHT + rows * ROW_HEIGHT + MARGIN;
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="DejaVu Sans Mono, Consolas, monospace" font-size="12">"#
    )?;
    writeln!(out, r##"<rect width="100%" height="100%" fill="#fafafa"/>"##)?;
    writeln!(
        out,
        r#"<text x="{MARGIN}" y="22" font-size="15" font-weight="bold">{}</text>"#,
        xml_text(&printable(title))
    )?;
    let legend = "Callers are below their callees. Orange is running and blue is off the CPU; the kernel is paler. Point at a box for its figures.";
    writeln!(out, r##"<text x="{MARGIN}" y="42" fill="#666">{legend}</text>"##)?;
    for node in shown() {
        let name = if node.depth == 0 { "all".to_owned() } else { function_name(scale.code, node.function) };
        let module = node.function.map(|function| {
            format!(", {}", printable(module_label(scale.code.functions.module_name(function))))
        });
        let weight = node.weight.total;
        let y = HEADER_HEIGHT + (rows - 1.0 - f64::from(node.depth)) * ROW_HEIGHT;
        let x = MARGIN + pixels(node.start);
        let width = if node.depth == 0 { WIDTH - 2.0 * MARGIN } else { pixels(weight) };
        let tooltip = xml_text(&format!(
            "{name} ({}, {}{})",
            scale.amount(weight),
            scale.share(weight),
            module.unwrap_or_default()
        ));
        // Leave half a pixel between neighbouring boxes.
        let drawn_width = (width - 0.5).max(MIN_BOX_WIDTH);
        let fill = colour(scale, node);
        write!(
            out,
            r#"<g><title>{tooltip}</title><rect x="{x:.2}" y="{y}" width="{drawn_width:.2}" height="{}" rx="2" fill="{fill}"/>"#,
            ROW_HEIGHT - 1.0
        )?;
        // The label is inset by 3 pixels on the left and 2 on the right. Its baseline is 13 below the top.
        let max_chars = ((width - 5.0) / CHAR_WIDTH) as usize;
        if max_chars >= MIN_LABEL_CHARS {
            write!(
                out,
                r#"<text x="{:.2}" y="{}">{}</text>"#,
                x + 3.0,
                y + 13.0,
                xml_text(&shortened(&name, max_chars))
            )?;
        }
        writeln!(out, "</g>")?;
    }
    writeln!(out, "</svg>")
}
