//! A flame graph as a picture. It has no script, and each box's figures are its tooltip.

use std::io::{self, Write};

use runlane_analysis::code::{Flame, FlameNode};

use crate::report::code::{function_name, module_label};
use crate::report::rows::Scale;
use crate::report::text::{printable, shortened, xml_text};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const ROW: f64 = 18.0;
const TOP: f64 = 56.0;
const CHARACTER: f64 = 7.25;
/// A narrower box is left out, with all above it.
const NARROWEST: f64 = 0.2;

/// Warm for running and cool for waiting, and paler in the kernel. Each function keeps its shade.
fn colour(scale: Scale, node: &FlameNode) -> String {
    let Some(function) = node.function.map(|function| &scale.code.functions[function]) else {
        return "#d4d4d8".to_owned();
    };
    let shade = crc32fast::hash(function.name.as_bytes());
    let [red, green, blue]: [u32; 3] =
        match (node.weight.off_cpu > node.weight.total / 2, function.layer.is_kernel()) {
            (false, false) => [240, 140, 70],
            (false, true) => [240, 200, 110],
            (true, false) => [105, 160, 230],
            (true, true) => [160, 205, 220],
        };
    format!("#{:02x}{:02x}{:02x}", red + shade % 16, green + (shade >> 8) % 36, blue + (shade >> 16) % 26)
}

pub fn write(scale: Scale, flame: &Flame, title: &str, out: &mut dyn Write) -> io::Result<()> {
    let across = |weight: u64| (WIDTH - 2.0 * MARGIN) * weight as f64 / scale.whole.max(1) as f64;
    let shown =
        || flame.nodes.iter().filter(|node| node.depth == 0 || across(node.weight.total) >= NARROWEST);
    let rows = f64::from(shown().map(|node| node.depth).max().unwrap_or(0) + 1);
    let height = TOP + rows * ROW + MARGIN;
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
        let y = TOP + (rows - 1.0 - f64::from(node.depth)) * ROW;
        let x = MARGIN + across(node.start);
        let width = if node.depth == 0 { WIDTH - 2.0 * MARGIN } else { across(weight) };
        let tip = xml_text(&format!(
            "{name} ({}, {}{})",
            scale.amount(weight),
            scale.share(weight),
            module.unwrap_or_default()
        ));
        let drawn_width = (width - 0.5).max(NARROWEST);
        let fill = colour(scale, node);
        write!(
            out,
            r#"<g><title>{tip}</title><rect x="{x:.2}" y="{y}" width="{drawn_width:.2}" height="{}" rx="2" fill="{fill}"/>"#,
            ROW - 1.0
        )?;
        let room = ((width - 5.0) / CHARACTER) as usize;
        if room >= 3 {
            write!(
                out,
                r#"<text x="{:.2}" y="{}">{}</text>"#,
                x + 3.0,
                y + 13.0,
                xml_text(&shortened(&name, room))
            )?;
        }
        writeln!(out, "</g>")?;
    }
    writeln!(out, "</svg>")
}
