//! Reads YAML as rcl does: a key may repeat, and a file may hold several documents.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor},
};
use serde_yaml::Value;

const MERGE_KEY: &str = "<<";

pub enum Tree {
    /// The entries in the order of the file. Repeated keys are kept.
    Map(Vec<(String, Tree)>),
    List(Vec<Tree>),
    Scalar(Value),
}

pub fn documents(text: &str) -> Result<Vec<Tree>, serde_yaml::Error> {
    serde_yaml::Deserializer::from_str(text).map(Tree::deserialize).collect()
}

/// Parses a boolean. It accepts YAML 1.1's words, such as `yes` and `off`, as rcl does.
pub fn as_switch(value: &Value) -> Option<bool> {
    match value.as_str().map(str::to_ascii_lowercase).as_deref() {
        Some("y" | "yes" | "on" | "true") => Some(true),
        Some("n" | "no" | "off" | "false") => Some(false),
        _ => value.as_bool(),
    }
}

impl Tree {
    pub fn into_value(self) -> Value {
        match self {
            Self::Map(entries) => Value::Mapping(
                entries.into_iter().map(|(key, tree)| (key.into(), tree.into_value())).collect(),
            ),
            Self::List(items) => items.into_iter().map(Self::into_value).collect(),
            Self::Scalar(value) => value,
        }
    }

    /// The entries that the merge key `<<` adds. Those with the highest priority come last.
    fn into_merged(self) -> Vec<(String, Tree)> {
        match self {
            Self::Map(entries) => entries,
            Self::List(maps) => maps.into_iter().rev().flat_map(Self::into_merged).collect(),
            Self::Scalar(_) => Vec::new(),
        }
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor)
    }
}

struct TreeVisitor;

macro_rules! visit_scalars {
    ($($visit:ident: $kind:ty),*) => {
        $(fn $visit<E>(self, value: $kind) -> Result<Tree, E> {
            Ok(Tree::Scalar(value.into()))
        })*
    };
}

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Tree;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a name or a value")
    }

    visit_scalars!(
        visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str
    );

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Tree, E> {
        Ok(Tree::Scalar(Value::Null))
    }

    /// Reads a tagged value and ignores the tag, as rcl does.
    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<Tree, A::Error> {
        tagged.variant::<String>()?.1.newtype_variant()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Tree, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Tree::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Tree, A::Error> {
        let mut merged = Vec::new();
        let mut entries: Vec<(String, Tree)> = Vec::new();
        while let Some((key, tree)) = map.next_entry::<String, Tree>()? {
            match key.as_str() {
                MERGE_KEY => merged.extend(tree.into_merged()),
                _ => entries.push((key, tree)),
            }
        }
        merged.retain(|(key, _)| entries.iter().all(|(written, _)| written != key));
        entries.append(&mut merged);
        Ok(Tree::Map(entries))
    }
}
