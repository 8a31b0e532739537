//! Finds the contracts in the source of the SDK and of the crates under `plugins/`.

mod macros;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use syn::{Attribute, Expr, ImplItem, Item, Lit, Meta, Type, UseTree, Visibility};

use self::macros::{EventTypes, Records};
pub use self::macros::{Method, Service};
use crate::Result;
use crate::markdown::{join, prose};

/// The crates that are all contracts. Each of their modules is an area.
const SHARED: [&str; 2] = ["plugins/seams", "kernel/sdk"];

#[derive(Default)]
pub struct Source {
    /// By name.
    pub areas: BTreeMap<String, Area>,
    /// The names of the folders that hold a plugin.
    pub plugins: Vec<String>,
    /// Those of the plugins that are built on demand, and so can't be asked.
    pub heavy: Vec<String>,
}

/// A module of the seams or the SDK, or the whole of another crate.
#[derive(Default)]
pub struct Area {
    pub is_shared: bool,
    pub doc: String,
    pub services: Vec<Service>,
    pub hooks: Vec<Hook>,
    pub events: Vec<Event>,
    pub constants: Vec<Constant>,
    pub types: Vec<Definition>,
    /// The area of each name that comes from another.
    imports: BTreeMap<String, String>,
}

/// A hook, or a list.
pub struct Hook {
    pub name: String,
    /// Its name in Rust.
    pub marker: String,
    /// `waterfall`, `serial`, `emit` or `list`.
    pub mode: String,
    /// Its associated types, such as `Input`.
    pub types: Vec<(String, Type)>,
}

pub struct Event {
    pub name: String,
    /// The type of its data, which has the description.
    pub data: Option<String>,
    /// The description, if there is no such type.
    pub doc: String,
}

pub struct Constant {
    pub name: String,
    pub value: String,
    pub doc: String,
}

pub struct Definition {
    pub name: String,
    pub attributes: Vec<Attribute>,
    pub body: Body,
    pub is_record: bool,
}

pub enum Body {
    Struct(Vec<syn::Field>),
    Enum(Vec<syn::Variant>),
}

impl Source {
    pub fn read(checkout: &Path) -> Result<Self> {
        let mut source = Self::default();
        for folder in SHARED {
            for entry in entries(&checkout.join(folder).join("src")) {
                source.area(stem(&entry), true).read(&entry, &mut false)?;
            }
        }
        for folder in entries(&checkout.join("plugins")) {
            if !SHARED.iter().any(|shared| folder.ends_with(shared)) {
                let (name, mut is_plugin) = (stem(&folder), false);
                source
                    .area(format!("harness-{name}"), false)
                    .read(&folder.join("src"), &mut is_plugin)?;
                let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap_or_default();
                let is_heavy = manifest.lines().any(|line| line == "heavy = true");
                let names = if is_heavy { &mut source.heavy } else { &mut source.plugins };
                names.extend(is_plugin.then_some(name));
            }
        }
        Ok(source)
    }

    fn area(&mut self, name: String, is_shared: bool) -> &mut Area {
        self.areas.entry(name).or_insert_with(|| Area { is_shared, ..Area::default() })
    }

    /// What `name` means in the area `from`, and the area that defines it.
    pub fn find<'a>(&'a self, from: &str, name: &str) -> Option<(&'a str, &'a Definition)> {
        let within = |area: &str| {
            let (key, area) = self.areas.get_key_value(area)?;
            Some((key.as_str(), area.types.iter().find(|it| it.name == name)?))
        };
        let imported = || within(self.areas.get(from)?.imports.get(name)?);
        // The SDK's prelude brings these without naming them.
        let prelude = || ["error", "scope", "secret"].into_iter().find_map(within);
        within(from).or_else(imported).or_else(prelude)
    }

    /// The area that a Rust path leads into.
    pub fn area_of(path: &[String]) -> Option<String> {
        match path {
            [first, module, _, ..]
                if ["crate", "harness_seams", "harness_sdk"].contains(&&**first) =>
            {
                Some(module.clone())
            }
            [first, _, ..] if first.starts_with("harness_") => Some(first.replace('_', "-")),
            _ => None,
        }
    }
}

impl Area {
    fn read(&mut self, path: &Path, is_plugin: &mut bool) -> Result<()> {
        if stem(path) == "tests" {
            return Ok(());
        }
        if path.extension().is_none_or(|extension| extension != "rs") {
            return entries(path).iter().try_for_each(|entry| self.read(entry, is_plugin));
        }
        let at = |error: &dyn std::fmt::Display| format!("cannot read {}: {error}", path.display());
        let text = fs::read_to_string(path).map_err(|error| at(&error))?;
        *is_plugin |= text.lines().any(|line| line.starts_with("plugin! {"));
        let file = syn::parse_file(&text).map_err(|error| at(&error))?;
        let folder = path.parent().map(stem).unwrap_or_default();
        if folder == "src" && self.doc.is_empty() && (self.is_shared || stem(path) == "lib") {
            self.doc = doc(&file.attrs);
        }
        file.items.into_iter().try_for_each(|item| self.note("", item)).map_err(|error| at(&error))
    }

    fn note(&mut self, module: &str, item: Item) -> syn::Result<()> {
        match item {
            Item::Use(item) => self.import(Vec::new(), &item.tree),
            Item::Struct(item) => self.types.push(Definition::of_struct(item, false)),
            Item::Enum(item) => self.types.push(Definition {
                name: item.ident.to_string(),
                attributes: item.attrs,
                body: Body::Enum(item.variants.into_iter().collect()),
                is_record: false,
            }),
            Item::Impl(item) => self.implementation(&item),
            Item::Const(item) => self.constant(module, &item),
            Item::Mod(item) if item.ident != "tests" => {
                for inner in item.content.into_iter().flat_map(|(_, items)| items) {
                    self.note(&format!("{module}{}::", item.ident), inner)?;
                }
            }
            Item::Macro(item) => match last_name(&item.mac.path).as_str() {
                "service" => self.services.push(item.mac.parse_body()?),
                "record" => {
                    let records = item.mac.parse_body::<Records>()?.0.into_iter();
                    self.types.extend(records.map(|it| Definition::of_struct(it, true)));
                }
                "event_types" => self.events.extend(item.mac.parse_body::<EventTypes>()?.0),
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }

    fn import(&mut self, mut path: Vec<String>, tree: &UseTree) {
        match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                self.import(path, &step.tree);
            }
            UseTree::Group(group) => {
                group.items.iter().for_each(|it| self.import(path.clone(), it))
            }
            UseTree::Name(last) => {
                path.push(last.ident.to_string());
                let area = Source::area_of(&path).filter(|_| self.is_shared || path[0] != "crate");
                self.imports.extend(area.map(|area| (last.ident.to_string(), area)));
            }
            _ => {}
        }
    }

    fn implementation(&mut self, item: &syn::ItemImpl) {
        let (Some((contract, _)), Type::Path(marker)) = (&item.trait_, &*item.self_ty) else {
            return;
        };
        let (contract, marker) = (last_name(contract), last_name(&marker.path));
        let (mut name, mut types) = (String::new(), Vec::new());
        for member in &item.items {
            match member {
                ImplItem::Const(member) => name = text(&member.expr).unwrap_or_default(),
                ImplItem::Type(member) => types.push((member.ident.to_string(), member.ty.clone())),
                _ => {}
            }
        }
        match contract.as_str() {
            "Waterfall" | "Serial" | "Emit" | "List" => {
                self.hooks.push(Hook { name, marker, mode: contract.to_lowercase(), types });
            }
            "EventData" => self.events.push(Event { name, data: Some(marker), doc: String::new() }),
            _ => {}
        }
    }

    /// One named `EVENT` or `…_EVENT` is the type of an event that has no struct for its data.
    fn constant(&mut self, module: &str, item: &syn::ItemConst) {
        let (name, doc) = (item.ident.to_string(), doc(&item.attrs));
        match text(&item.expr) {
            Some(event) if name.rsplit('_').next() == Some("EVENT") => {
                self.events.push(Event { name: event, data: None, doc });
            }
            text if matches!(item.vis, Visibility::Public(_)) => {
                let quoted = text.map(|text| format!("{text:?}"));
                if let Some(value) = quoted.or_else(|| Some(number(&item.expr)?.to_string())) {
                    self.constants.push(Constant { name: format!("{module}{name}"), value, doc });
                }
            }
            _ => {}
        }
    }
}

impl Definition {
    fn of_struct(item: syn::ItemStruct, is_record: bool) -> Self {
        let body = Body::Struct(item.fields.into_iter().collect());
        Self { name: item.ident.to_string(), attributes: item.attrs, body, is_record }
    }
}

/// The doc comment among `attributes`.
pub fn doc(attributes: &[Attribute]) -> String {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => {
            Some(text(&pair.value)?.trim().into())
        }
        _ => None,
    });
    prose(&join(lines, "\n")).replace("`None`", "`null`")
}

pub fn last_name(path: &syn::Path) -> String {
    path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default()
}

fn text(expression: &Expr) -> Option<String> {
    let Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) = expression else { return None };
    Some(text.value())
}

fn number(expression: &Expr) -> Option<u64> {
    match expression {
        Expr::Lit(syn::ExprLit { lit: Lit::Int(number), .. }) => number.base10_parse().ok(),
        Expr::Binary(both) => match both.op {
            syn::BinOp::Shl(_) => Some(number(&both.left)? << number(&both.right)?),
            syn::BinOp::Mul(_) => Some(number(&both.left)? * number(&both.right)?),
            _ => None,
        },
        _ => None,
    }
}

/// Sorted, so that every machine writes the same page. A file has none.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect();
    entries.sort();
    entries
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}
