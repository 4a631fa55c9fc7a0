//! The XML manifest that a .NET EventSource writes into the trace.

use roxmltree::{Document, Node};
use rustc_hash::FxHashMap;

use super::schema::{Property, Schema, Size, in_type};
use crate::base::limits;

/// By their numbers, from 1.
const TYPES: [&str; 21] = [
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

/// By id and version.
type Schemas = Vec<((u16, u8), Schema)>;

/// Also the provider's name.
pub fn parse(xml: &str) -> Option<(String, Schemas)> {
    let document = Document::parse(xml).ok()?;
    let all = |tag: &'static str| document.descendants().filter(move |node| node.tag_name().name() == tag);
    let provider = all("provider").next()?.attribute("name")?;
    let templates: FxHashMap<&str, Node> =
        all("template").filter_map(|node| Some((node.attribute("tid")?, node))).collect();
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
        let schema = Schema {
            name: opcode.map_or(task.clone(), |opcode| format!("{task}/{opcode}")),
            task,
            properties: Some(template.map(|&template| properties(template, 0)).unwrap_or_default()),
        };
        Some(((id.parse().ok()?, version.parse().ok()?), schema))
    };
    Some((provider.to_owned(), all("event").filter_map(schema).collect()))
}

fn properties(parent: Node, depth: usize) -> Vec<Property> {
    let property = |node: Node| {
        let size = |key: &str| {
            node.attribute(key).map_or(Size::None, |size| {
                size.parse().map_or_else(|_| Size::Field(size.to_owned()), Size::Fixed)
            })
        };
        let mut own = Property {
            name: node.attribute("name")?.to_owned(),
            count: size("count"),
            length: size("length"),
            ..Property::default()
        };
        if node.tag_name().name() == "struct" && depth < limits::FIELD_DEPTH {
            own.in_type = in_type::STRUCT;
            own.members = properties(node, depth + 1);
        } else {
            let kind = node.attribute("inType").unwrap_or_default().trim_start_matches("win:");
            own.in_type = (1..).zip(TYPES).find(|&(_, known)| known == kind).map_or(0, |(number, _)| number);
        }
        Some(own)
    };
    parent.children().filter_map(property).take(limits::FIELDS).collect()
}
