//! Says what JSON serde makes of a Rust type. What it can't be sure of is an error.

use std::collections::{BTreeMap, BTreeSet};

use syn::ext::IdentExt;
use syn::{Attribute, Field, GenericArgument, LitStr, PathArguments, Type, Variant};

use crate::Result;
use crate::markdown::{Page, code, join, link};
use crate::source::{Body, Definition, Source, doc, last_name};

/// The serde attributes whose effect is described.
const UNDERSTOOD: [&str; 12] = [
    "default",
    "deny_unknown_fields",
    "flatten",
    "other",
    "remote",
    "rename",
    "rename_all",
    "skip",
    "skip_serializing_if",
    "tag",
    "transparent",
    "untagged",
];

pub struct Shapes<'a> {
    source: &'a Source,
    /// What links to a type begin with.
    page: &'a str,
    /// The area and name of each type that was linked to.
    pub linked: BTreeSet<(&'a str, &'a str)>,
}

impl<'a> Shapes<'a> {
    pub fn new(source: &'a Source, page: &'a str) -> Self {
        Self { source, page, linked: BTreeSet::new() }
    }

    /// A few words, such as `list of string`.
    pub fn of(&mut self, area: &str, rust: &Type) -> Result<String> {
        let path = match rust {
            Type::Path(named) => &named.path,
            Type::Tuple(tuple) if tuple.elems.is_empty() => return Ok("null".into()),
            Type::Tuple(tuple) => {
                let parts = tuple.elems.iter().map(|part| self.of(area, part));
                return Ok(format!("\\[{}\\]", parts.collect::<Result<Vec<_>>>()?.join(", ")));
            }
            _ => return Err(format!("a type in `{area}` is neither a name nor a tuple")),
        };
        let inner = arguments(rust).map(|argument| self.of(area, argument));
        let (inner, name) = (inner.collect::<Result<Vec<_>>>()?, last_name(path));
        let segments: Vec<_> = path.segments.iter().map(|it| it.ident.to_string()).collect();
        Ok(match (name.as_str(), inner.as_slice()) {
            ("String" | "PathBuf" | "Secret", []) => "string".into(),
            ("bool", []) => "boolean".into(),
            ("u8" | "u16" | "u32" | "u64" | "usize" | "i32" | "i64", []) => "integer".into(),
            ("f32" | "f64", []) => "number".into(),
            ("Value", []) => "any JSON".into(),
            ("Blob" | "Blobs", []) => name.to_lowercase(),
            ("Box" | "Arc", [inner]) => inner.clone(),
            ("Option", [inner]) => format!("{inner} or null"),
            ("Vec" | "BTreeSet", [item]) => format!("list of {item}"),
            ("Stream", [item]) => format!("stream of {item}"),
            ("BTreeMap" | "HashMap" | "Map", [_, value]) => format!("map of {value}"),
            ("Handler", [input, output]) => format!("handler({input} → {output})"),
            _ => {
                // A plain library is one area, whatever its modules.
                let is_own = area.starts_with("harness-") && segments[0] == "crate";
                let other = Source::area_of(&segments).filter(|_| !is_own);
                let named = self.link(other.as_deref().unwrap_or(area), &name)?;
                if inner.is_empty() { named } else { format!("{named} of {}", inner.join(", ")) }
            }
        })
    }

    pub fn link(&mut self, from: &str, name: &str) -> Result<String> {
        match self.source.find(from, name) {
            Some((area, found)) => {
                self.linked.insert((area, &found.name));
                Ok(link(name, self.page, &heading(area, name)))
            }
            // A type parameter.
            None if name.len() == 1 => Ok(name.into()),
            None => Err(format!(
                "a contract in `{from}` has the type `{name}`, whose JSON is not known\n  \
                 import it by name, or add it to xtask/reference/src/shapes.rs"
            )),
        }
    }

    /// Writes a struct's fields, or an enum's values.
    pub fn describe(&mut self, page: &mut Page, area: &str, it: &Definition) -> Result<()> {
        let at = |error| format!("{error}\n  at `{}`", heading(area, &it.name));
        let serde = serde(&it.attributes).map_err(at)?;
        match &it.body {
            Body::Struct(fields) => match fields.as_slice() {
                [only] if only.ident.is_none() || serde.contains_key("transparent") => {
                    page.paragraph(&format!("Its JSON is that of {}.", self.of(area, &only.ty)?));
                }
                [] => page.paragraph("An empty object."),
                _ => {
                    let rows = self.fields(area, fields, &serde).map_err(at)?;
                    page.table(["Field", "Type", "Meaning"], &rows);
                }
            },
            Body::Enum(variants) => {
                let rows = variants.iter().map(|variant| self.variant(area, variant, &serde));
                let rows = rows.collect::<Result<Vec<_>>>().map_err(at)?;
                page.table(["JSON", "With", "Meaning"], &rows);
            }
        }
        Ok(())
    }

    fn fields(&mut self, area: &str, fields: &[Field], outer: &Serde) -> Result<Vec<[String; 3]>> {
        let mut rows = Vec::new();
        for field in fields {
            let own = serde(&field.attrs)?;
            if own.contains_key("skip") {
                continue;
            }
            let name = field.ident.as_ref().ok_or("a field has no name")?.unraw().to_string();
            let is_optional = outer.contains_key("default")
                || own.contains_key("default")
                || own.contains_key("skip_serializing_if");
            let (name, shape) = (renamed(&name, &own, outer)?, self.of(area, &field.ty)?);
            let [name, shape] = match (own.contains_key("flatten"), is_optional) {
                (true, _) => ["…".into(), format!("the fields of {shape}")],
                (_, true) => [code(name) + "?", shape.trim_end_matches(" or null").into()],
                _ => [code(name), shape],
            };
            rows.push([name, shape, doc(&field.attrs)]);
        }
        Ok(rows)
    }

    fn variant(&mut self, area: &str, variant: &Variant, outer: &Serde) -> Result<[String; 3]> {
        let own = serde(&variant.attrs)?;
        let name = renamed(&variant.ident.to_string(), &own, outer)?;
        let fields: Vec<_> = variant.fields.iter().cloned().collect();
        let tag = outer.get("tag");
        let with = match fields.as_slice() {
            [only] if only.ident.is_none() && tag.is_some() => {
                format!("the fields of {}", self.of(area, &only.ty)?)
            }
            [only] if only.ident.is_none() => self.of(area, &only.ty)?,
            _ => {
                let rows = self.fields(area, &fields, &Serde::new())?.into_iter();
                join(rows.map(|[name, shape, _]| format!("{name}: {shape}")), ", ")
            }
        };
        let is_untagged = outer.contains_key("untagged") || own.contains_key("untagged");
        let is_struct = matches!(variant.fields, syn::Fields::Named(_));
        let json = match (tag, with.is_empty()) {
            (_, true) if is_untagged => "null".into(),
            _ if is_untagged && is_struct => "{…}".into(),
            _ if is_untagged => "…".into(),
            (Some(tag), true) => format!("{{{tag:?}: {name:?}}}"),
            (Some(tag), false) => format!("{{{tag:?}: {name:?}, …}}"),
            (None, true) => format!("{name:?}"),
            (None, false) => format!("{{{name:?}: …}}"),
        };
        let other = if own.contains_key("other") { " Read an unknown value as this." } else { "" };
        let is_default = variant.attrs.iter().any(|it| it.path().is_ident("default"));
        let default = if is_default { " The default." } else { "" };
        Ok([code(json), with, doc(&variant.attrs) + default + other])
    }
}

pub fn heading(area: &str, name: &str) -> String {
    format!("{area}.{name}")
}

fn arguments(rust: &Type) -> impl Iterator<Item = &Type> {
    let last = if let Type::Path(named) = rust { named.path.segments.last() } else { None };
    let all = last.and_then(|segment| match &segment.arguments {
        PathArguments::AngleBracketed(all) => Some(&all.args),
        _ => None,
    });
    all.into_iter().flatten().filter_map(|argument| match argument {
        GenericArgument::Type(rust) => Some(rust),
        _ => None,
    })
}

/// The keys of `#[serde(…)]`, each with its text if it has one.
type Serde = BTreeMap<String, String>;

fn serde(attributes: &[Attribute]) -> Result<Serde> {
    let mut found = Serde::new();
    for attribute in attributes.iter().filter(|it| it.path().is_ident("serde")) {
        let read = attribute.parse_nested_meta(|meta| {
            let key = last_name(&meta.path);
            if !UNDERSTOOD.contains(&key.as_str()) {
                return Err(meta.error(format!("xtask/reference can't describe `serde({key})`")));
            }
            let value = meta.value().ok().map(|value| value.parse::<LitStr>()).transpose()?;
            found.insert(key, value.map(|text| text.value()).unwrap_or_default());
            Ok(())
        });
        read.map_err(|error| error.to_string())?;
    }
    Ok(found)
}

fn renamed(name: &str, own: &Serde, outer: &Serde) -> Result<String> {
    let spaced = |gap| {
        let marked = name.replace('_', gap).char_indices().fold(String::new(), |all, (at, it)| {
            format!("{all}{}{it}", if at > 0 && it.is_uppercase() { gap } else { "" })
        });
        marked.to_lowercase()
    };
    match (own.get("rename"), outer.get("rename_all").map(String::as_str)) {
        (Some(given), _) => Ok(given.clone()),
        (_, None) => Ok(name.into()),
        (_, Some("snake_case")) => Ok(spaced("_")),
        (_, Some("kebab-case")) => Ok(spaced("-")),
        (_, Some("camelCase")) => {
            let capital = |word: &str| {
                word.get(..1).unwrap_or_default().to_uppercase() + word.get(1..).unwrap_or_default()
            };
            Ok(spaced("_")
                .split('_')
                .enumerate()
                .map(|(at, word)| if at == 0 { word.into() } else { capital(word) })
                .collect())
        }
        (_, Some("lowercase")) => Ok(name.to_lowercase()),
        (_, Some(rule)) => Err(format!("xtask/reference can't describe `rename_all = {rule:?}`")),
    }
}
