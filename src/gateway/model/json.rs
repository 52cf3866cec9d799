//! JSON read one level at a time, so that what is sent on keeps its order, numbers and escapes,
//! and so that a repeated key is seen every time: servers disagree on which one counts.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::gateway::reply::Stop;

/// Real requests nest six deep, outside the parts that are not entered.
const DEEPEST: usize = 16;

/// Keeps the index of one object or array small, whatever a body holds.
const MOST_CHILDREN: usize = 1 << 21;

/// A member of an object, or an item of an array.
pub struct Child<'a> {
    /// As written, with its quotes. Items have none.
    key: Option<&'a str>,
    /// The value as JSON text.
    pub value: &'a str,
}

impl<'a> Child<'a> {
    /// The key in the widest reading that any server gives it: Go's decoder ignores case, and
    /// takes the long s and the Kelvin sign for letters.
    pub fn name(&self) -> Option<Cow<'a, str>> {
        let key = string(self.key?)?;
        let folded = key.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
        Some(if folded { key } else { key.to_uppercase().to_lowercase().into() })
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name().is_some_and(|own| own == name)
    }
}

/// Applies `change` to each child of `container`. `None` removes the child.
pub fn edit<'a>(
    container: &'a str,
    children: &[Child<'a>],
    mut change: impl FnMut(&Child<'a>) -> Result<Option<Cow<'a, str>>, Stop>,
) -> Result<Cow<'a, str>, Stop> {
    let mut kept = Vec::with_capacity(children.len());
    for child in children {
        kept.extend(change(child)?.map(|value| (child, value)));
    }
    let same = kept.len() == children.len()
        && kept.iter().all(|(_, value)| matches!(value, Cow::Borrowed(_)));
    Ok(if same { container.into() } else { rebuild(container, &kept).into() })
}

/// The children of an object or array; other values have none.
pub fn enter(value: &str, depth: usize) -> Result<Vec<Child<'_>>, Stop> {
    if !value.starts_with(['{', '[']) {
        return Ok(Vec::new());
    }
    if depth > DEEPEST {
        return Err(Stop::bad_request(format!("the body nests more than {DEEPEST} deep")));
    }
    serde_json::from_str(value).map(|Children(children)| children).map_err(not_json)
}

/// Whether `name` is present, and every value that it has passes `test`.
pub fn member_is(members: &[Child], name: &str, test: impl Fn(&str) -> bool) -> bool {
    let mut named = members.iter().filter(|member| member.is_named(name)).peekable();
    named.peek().is_some()
        && named.all(|member| string(member.value).is_some_and(|text| test(&text)))
}

pub fn not_json(cause: impl std::fmt::Display) -> Stop {
    Stop::bad_request(format!("the body is not uncompressed JSON: {cause}"))
}

/// The text of a JSON string. Half of a surrogate pair, which a tool leaves when it cuts an emoji
/// in two, becomes replacement characters.
pub fn string(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if !inner.contains('\\') {
        return Some(inner.into());
    }
    let Text(text) = serde_json::from_str(json).ok()?;
    Some(text.into())
}

/// Writes `container` again with the children that are left and their new values.
fn rebuild(container: &str, children: &[(&Child, Cow<str>)]) -> String {
    let (open, close) = if container.starts_with('[') { ('[', ']') } else { ('{', '}') };
    let mut json = String::with_capacity(container.len());
    json.push(open);
    for (index, (child, value)) in children.iter().enumerate() {
        json.extend((index > 0).then_some(","));
        json.extend(child.key.into_iter().flat_map(|key| [key, ":"]));
        json.push_str(value);
    }
    json.push(close);
    json
}

struct Children<'a>(Vec<Child<'a>>);

impl<'a> Children<'a> {
    fn push<E: Error>(&mut self, key: Option<&'a RawValue>, value: &'a RawValue) -> Result<(), E> {
        if self.0.len() == MOST_CHILDREN {
            return Err(E::custom(format!("more than {MOST_CHILDREN} items in one list")));
        }
        self.0.push(Child { key: key.map(RawValue::get), value: value.get() });
        Ok(())
    }
}

impl<'a> Deserialize<'a> for Children<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Children<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = members.next_entry()? {
            self.push(Some(key), value)?;
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.push(None, item)?;
        }
        Ok(self)
    }
}

/// Read as bytes, because serde_json accepts a lone surrogate only there.
struct Text(String);

impl<'a> Deserialize<'a> for Text {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Self(String::new()))
    }
}

impl Visitor<'_> for Text {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(String::from_utf8_lossy(bytes).into_owned()))
    }
}
