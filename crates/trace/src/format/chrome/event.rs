//! One event of a JSON trace. Its *phase* is a letter that says what kind of event it is.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::base::limits;
use crate::format::listing::{Fields, fields_of, text_value};

/// Writers disagree on the types of most fields, so those are kept as the file spells them.
#[derive(Deserialize)]
pub struct JsonEvent<'a> {
    #[serde(default, borrow)]
    ph: Cow<'a, str>,
    #[serde(borrow)]
    name: Option<&'a RawValue>,
    #[serde(borrow)]
    cat: Option<&'a RawValue>,
    #[serde(borrow)]
    ts: Option<&'a RawValue>,
    #[serde(borrow)]
    dur: Option<&'a RawValue>,
    #[serde(borrow)]
    pid: Option<&'a RawValue>,
    #[serde(borrow)]
    tid: Option<&'a RawValue>,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    id2: Option<&'a RawValue>,
    #[serde(borrow)]
    bind_id: Option<&'a RawValue>,
    #[serde(borrow)]
    bp: Option<&'a RawValue>,
    #[serde(borrow)]
    flow_in: Option<&'a RawValue>,
    #[serde(borrow)]
    flow_out: Option<&'a RawValue>,
    #[serde(borrow)]
    args: Option<&'a RawValue>,
}

/// A string without its quotes and escapes, or any other value as it is spelled. Empty for a missing field.
fn text_of(value: Option<&RawValue>) -> Cow<'_, str> {
    let spelled = value.map_or("", RawValue::get);
    match spelled.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(plain) if !plain.contains('\\') => plain.into(),
        Some(escaped) => serde_json::from_str::<String>(spelled).map_or(escaped.into(), Cow::from),
        None => spelled.into(),
    }
}

/// Microseconds as nanoseconds. A time since 1970 with three decimals has more digits than a float holds.
fn nanos_of(micros: &str) -> Option<i64> {
    let (whole, decimals) = micros.split_once('.').unwrap_or((micros, "0"));
    match whole.parse::<i64>() {
        Ok(whole) if decimals.bytes().all(|digit| digit.is_ascii_digit()) => {
            let fraction = (format!("0.{decimals}").parse::<f64>().ok()? * 1000.0).round() as i64;
            whole.checked_mul(1000)?.checked_add(if micros.starts_with('-') { -fraction } else { fraction })
        }
        _ => micros.parse::<f64>().ok().filter(|real| real.is_finite()).map(|real| (real * 1000.0) as i64),
    }
}

/// `value` within the limits on the size and the nesting of a field.
fn bounded(value: Value, depth: usize) -> Value {
    match value {
        Value::String(text) => text_value(text.as_bytes()),
        Value::Array(_) | Value::Object(_) if depth >= limits::FIELD_DEPTH => "…".into(),
        Value::Array(items) => {
            items.into_iter().take(limits::FIELDS).map(|item| bounded(item, depth + 1)).collect()
        }
        Value::Object(members) => {
            fields_of(members.into_iter().map(|(name, member)| (name, bounded(member, depth + 1)))).into()
        }
        plain => plain,
    }
}

impl<'a> JsonEvent<'a> {
    pub fn parse(text: &'a str) -> Option<JsonEvent<'a>> {
        serde_json::from_str(text).ok()
    }

    /// 0 for an event without one, such as the empty object with which some writers close the array.
    pub fn phase(&self) -> u8 {
        self.ph.bytes().next().unwrap_or(0)
    }

    pub fn is_metadata(&self) -> bool {
        self.phase() == b'M'
    }

    pub fn name(&self) -> Cow<'a, str> {
        text_of(self.name)
    }

    pub fn category(&self) -> Cow<'a, str> {
        text_of(self.cat)
    }

    pub fn nanos(&self) -> Option<i64> {
        nanos_of(&text_of(self.ts))
    }

    /// `None` if the slice had not ended, which writers show by a negative length or by none.
    pub fn length(&self) -> Option<u64> {
        u64::try_from(nanos_of(&text_of(self.dur))?).ok()
    }

    pub fn pid(&self) -> Cow<'a, str> {
        text_of(self.pid)
    }

    pub fn tid(&self) -> Cow<'a, str> {
        text_of(self.tid)
    }

    /// What ties the events of an asynchronous slice, a flow or a counter together.
    pub fn id(&self) -> Cow<'a, str> {
        text_of(self.id.or(self.id2))
    }

    /// For a slice that is itself a point of a flow: the flow's id, and whether the flow arrives at it and leaves it.
    pub fn bound_flow(&self) -> Option<(Cow<'a, str>, bool, bool)> {
        let is_set = |flag: Option<&RawValue>| matches!(&*text_of(flag), "true" | "1");
        Some((text_of(Some(self.bind_id?)), is_set(self.flow_in), is_set(self.flow_out)))
    }

    /// Whether the end of a flow belongs to the slice around it, and not to the next one.
    pub fn binds_to_enclosing(&self) -> bool {
        text_of(self.bp) == "e"
    }

    /// The arguments, whole.
    pub fn all_arguments(&self) -> Fields {
        self.args.and_then(|args| serde_json::from_str(args.get()).ok()).unwrap_or_default()
    }

    /// The arguments, within the limits on fields.
    pub fn arguments(&self) -> Fields {
        let depth = 0;
        fields_of(self.all_arguments().into_iter().map(|(name, value)| (name, bounded(value, depth))))
    }
}

#[cfg(test)]
mod tests {
    use super::nanos_of;

    #[test]
    fn times_keep_their_nanoseconds() {
        let spellings = ["1700000000123456.789", "-0.5", "12", "1.5e3", "2.", "", "x"];
        let wanted = [
            Some(1_700_000_000_123_456_789),
            Some(-500),
            Some(12_000),
            Some(1_500_000),
            Some(2000),
            None,
            None,
        ];
        assert_eq!(spellings.map(nanos_of), wanted);
    }
}
