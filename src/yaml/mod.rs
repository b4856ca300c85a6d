//! YAML as a tree that remembers where each part was written, and keeps scalars as text until a type is asked for.

mod files;
mod parse;
mod plain;
mod print;
mod write;

pub use files::{check_links, has_yaml_name, read, read_file, read_stdin, yaml_files, yaml_files_if_any};
pub use parse::{Document, parse};
pub use plain::survives_pyyaml;
pub use print::{print, to_string};
pub use write::{write, write_with_origins};

use crate::diag::Span;
use crate::value::{Map, Value};

#[derive(Debug, Clone)]
pub struct Node {
    pub data: Data,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub enum Data {
    /// `plain` is false for quoted and block scalars, which are always text.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub value: Node,
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(&self.data, Data::Scalar { text, plain: true } if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    /// The text of any scalar but null.
    pub fn text(&self) -> Option<&str> {
        match &self.data {
            Data::Scalar { text, .. } if !self.is_null() => Some(text),
            _ => None,
        }
    }

    pub fn flag(&self) -> Option<bool> {
        crate::value::parse_flag(self.text()?)
    }

    pub fn entries(&self) -> &[Entry] {
        if let Data::Map(entries) = &self.data { entries } else { &[] }
    }

    pub fn items(&self) -> &[Node] {
        if let Data::List(items) = &self.data { items } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        let Data::Map(entries) = &mut self.data else { return None };
        entries.iter_mut().find(|entry| entry.key == key).map(|entry| &mut entry.value)
    }

    /// A tree that was written nowhere, and is reported at `span`.
    pub fn of(value: &Value, span: &Span) -> Self {
        let entry = |(key, value): (&String, &Value)| Entry {
            key: key.clone(),
            key_span: span.clone(),
            value: Self::of(value, span),
        };
        let data = match value {
            Value::Null => Data::Scalar { text: String::new(), plain: true },
            Value::List(items) => Data::List(items.iter().map(|item| Self::of(item, span)).collect()),
            Value::Map(map) => Data::Map(map.iter().map(entry).collect()),
            scalar => Data::Scalar { text: scalar.to_string(), plain: scalar.as_str().is_none() },
        };
        Self { data, span: span.clone() }
    }

    /// The tree as data.
    pub fn to_value(&self) -> Value {
        match &self.data {
            Data::Scalar { .. } => self.scalar(),
            Data::List(items) => items.iter().map(Self::to_value).collect::<Vec<_>>().into(),
            Data::Map(entries) => {
                entries.iter().map(|entry| (entry.key.clone(), entry.value.to_value())).collect::<Map>().into()
            }
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self.data {
            _ if self.is_null() => "nothing",
            Data::Scalar { .. } => "a single value",
            Data::List(_) => "a list",
            Data::Map(_) => "a map",
        }
    }

    /// Where a dotted path such as `spec.subnets.0.cidr` was written, or the nearest place above it.
    pub fn locate(&self, path: &str) -> &Span {
        let (mut node, mut place) = (self, &self.span);
        let mut rest = path;
        while !rest.is_empty() {
            // A key may hold dots itself, so the whole remainder is tried first.
            let (step, tail) =
                if node.get(rest).is_some() { (rest, "") } else { rest.split_once('.').unwrap_or((rest, "")) };
            if let Some(entry) = node.entries().iter().find(|entry| entry.key == step) {
                node = &entry.value;
                place = if node.text().is_some() { &node.span } else { &entry.key_span };
            } else if let Some(item) = step.parse().ok().and_then(|index: usize| node.items().get(index)) {
                (node, place) = (item, &item.span);
            } else {
                break;
            }
            rest = tail;
        }
        place
    }

    /// A scalar's natural type. Anything that would not read back the same, such as `1.30` or `007`, stays text.
    pub fn scalar(&self) -> Value {
        match &self.data {
            Data::Scalar { text, plain } if !self.is_null() => match (text.as_str(), text.parse::<i64>()) {
                ("true" | "false", _) if *plain => Value::Bool(text == "true"),
                (_, Ok(number)) if *plain && number.to_string() == *text => Value::Int(number),
                _ => text.as_str().into(),
            },
            _ => Value::Null,
        }
    }

    /// The tree in a form that can be edited and printed, with its keys in their written order.
    pub fn to_editable(&self) -> serde_yaml::Value {
        match &self.data {
            // A fraction must not gain quotes, which would make it text among a chart's values.
            Data::Scalar { text, plain: true }
                if let Ok(number) = text.parse::<f64>()
                    && text.contains('.')
                    && number.to_string() == *text =>
            {
                number.into()
            }
            Data::Scalar { .. } => serde_yaml::to_value(self.scalar()).unwrap_or_default(),
            Data::List(items) => serde_yaml::Value::Sequence(items.iter().map(Self::to_editable).collect()),
            Data::Map(entries) => serde_yaml::Value::Mapping(
                entries.iter().map(|entry| (entry.key.as_str().into(), entry.value.to_editable())).collect(),
            ),
        }
    }
}
