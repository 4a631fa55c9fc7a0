//! Parses the XML manifest that a .NET EventSource writes into the trace to describe its events.

use roxmltree::{Document, Node};
use rustc_hash::FxHashMap;

use super::schema::{Property, Schema, Size, in_type};
use crate::base::limits;

/// The manifest's names for the [`in_type`] numbers, from 1 on.
const IN_TYPE_NAMES: [&str; 21] = [
    "UnicodeString",
    "AnsiString",
    "Int8",
    "UInt8",
    "Int16",
    "UInt16",
    "Int32",
    "UInt32",
    "Int64",
    "UInt64",
    "Float",
    "Double",
    "Boolean",
    "Binary",
    "GUID",
    "Pointer",
    "FILETIME",
    "SYSTEMTIME",
    "SID",
    "HexInt32",
    "HexInt64",
];

/// A provider's schemas, each with its event's id and version.
type Schemas = Vec<((u16, u8), Schema)>;

/// Returns the provider's name and the schemas of its events.
pub fn parse(xml: &str) -> Option<(String, Schemas)> {
    let document = Document::parse(xml).ok()?;
    let elements =
        |tag: &'static str| document.descendants().filter(move |node| node.tag_name().name() == tag);
    let provider = elements("provider").next()?.attribute("name")?;
    let templates: FxHashMap<&str, Node> =
        elements("template").filter_map(|node| Some((node.attribute("tid")?, node))).collect();
    let schema = |event: Node| {
        let id = event.attribute("value")?;
        let version = event.attribute("version").unwrap_or("0");
        let task =
            format!("{provider}/{}", event.attribute("task").or(event.attribute("symbol")).unwrap_or(id));
        let opcode = event
            .attribute("opcode")
            .map(|opcode| opcode.trim_start_matches("win:"))
            .filter(|&opcode| opcode != "Info");
        let template = event.attribute("template").and_then(|name| templates.get(name));
        let depth = 0;
        let schema = Schema {
            name: opcode.map_or(task.clone(), |opcode| format!("{task}/{opcode}")),
            task,
            properties: Some(template.map(|&template| properties(template, depth)).unwrap_or_default()),
        };
        Some(((id.parse().ok()?, version.parse().ok()?), schema))
    };
    Some((provider.to_owned(), elements("event").filter_map(schema).collect()))
}

/// The properties of a template or a struct, which lies within `depth` structs.
fn properties(parent: Node, depth: usize) -> Vec<Property> {
    let property = |node: Node| {
        // A count or a length is a number, or the name of an earlier field.
        let size = |key: &str| match node.attribute(key) {
            None => Size::None,
            Some(size) => size.parse().map_or_else(|_| Size::Field(size.to_owned()), Size::Fixed),
        };
        let mut parsed = Property {
            name: node.attribute("name")?.to_owned(),
            count: size("count"),
            length: size("length"),
            ..Property::default()
        };
        if node.tag_name().name() == "struct" && depth < limits::FIELD_DEPTH {
            parsed.in_type = in_type::STRUCT;
            parsed.members = properties(node, depth + 1);
        } else {
            // An unknown type gets the number 0, at which decoding stops.
            let type_name = node.attribute("inType").unwrap_or_default().trim_start_matches("win:");
            parsed.in_type =
                IN_TYPE_NAMES.iter().position(|&name| name == type_name).map_or(0, |index| index as u16 + 1);
        }
        Some(parsed)
    };
    parent.children().filter_map(property).take(limits::FIELDS).collect()
}
