//! The crates that a plugin and its tests need, made to stand without this workspace.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, value};

use crate::{CHECKOUT, Files, Result, read_toml, read_tree};

const ROOTS: [&str; 3] = ["harness-sdk", "harness-seams", "harness-testkit"];
const LEFT_OUT: [&str; 5] = ["Cargo.toml", "tests", "fixtures", "examples", "target"];

/// `sdk/`, and `rust/Cargo.lock`, which lacks only the plugin's own entry.
pub fn files() -> Result<Files> {
    let checkout = Path::new(CHECKOUT);
    let root = read_toml(&checkout.join("Cargo.toml"))?;
    let workspace = &root["workspace"];
    let (mut files, mut manifests) = (Files::new(), BTreeMap::new());
    let mut wanted = Vec::from(ROOTS.map(String::from));
    while let Some(name) = wanted.pop() {
        let folder = workspace["dependencies"].get(&name).and_then(|entry| entry.get("path"));
        let Some(folder) = folder.and_then(Item::as_str) else { continue };
        if manifests.contains_key(&name) {
            continue;
        }
        let folder = checkout.join(folder);
        let manifest = standalone(read_toml(&folder.join("Cargo.toml"))?, workspace)?;
        wanted.extend(dependencies(manifest.as_table()));
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if !LEFT_OUT.iter().any(|left_out| entry.file_name() == *left_out) {
                let top = Path::new("sdk").join(&name).join(entry.file_name());
                let tree = read_tree(&entry.path())?.into_iter();
                files.extend(tree.map(|(path, bytes)| (top.iter().chain(&path).collect(), bytes)));
            }
        }
        manifests.insert(name, manifest);
    }

    // Plugins share a target folder, where cargo tells copies of a crate apart by version alone.
    let mut hasher = DefaultHasher::new();
    (&files, Vec::from_iter(manifests.values().map(DocumentMut::to_string))).hash(&mut hasher);
    let stamp = hasher.finish() >> 32;
    for (name, manifest) in &mut manifests {
        let version = &mut manifest["package"]["version"];
        *version = value(format!("{}+{stamp:08x}", version.as_str().ok_or("no version")?));
        files.insert(format!("sdk/{name}/Cargo.toml").into(), manifest.to_string().into());
    }
    files.insert("sdk/LICENSE".into(), fs::read(checkout.join("LICENSE"))?);
    let lock = lock(read_toml(&checkout.join("Cargo.lock"))?, &manifests)?;
    files.insert("rust/Cargo.lock".into(), lock.into());
    Ok(files)
}

/// With all that it inherits spelled out, and without what only its own tests need.
fn standalone(mut manifest: DocumentMut, workspace: &Item) -> Result<DocumentMut> {
    for key in ["dev-dependencies", "lints", "test", "example", "bench"] {
        manifest.remove(key);
    }
    let package = manifest["package"].as_table_mut().ok_or("no [package]")?;
    for (key, item) in package.iter_mut().filter(|(_, item)| item.get("workspace").is_some()) {
        *item = workspace["package"][key.get()].clone();
    }
    spell_out(manifest.as_table_mut(), workspace);
    Ok(manifest)
}

fn spell_out(parent: &mut Table, workspace: &Item) {
    for (key, item) in parent.iter_mut() {
        let Some(table) = item.as_table_mut() else { continue };
        if !key.ends_with("dependencies") {
            spell_out(table, workspace);
            continue;
        }
        for (name, own) in table.iter_mut().filter(|(_, own)| own.get("workspace").is_some()) {
            *own = value(dependency(&name, own, &workspace["dependencies"][name.get()]));
        }
    }
}

fn dependency(name: &str, own: &Item, shared: &Item) -> InlineTable {
    let bare = || InlineTable::from_iter([("version", shared.as_str().unwrap_or("*"))]);
    let mut whole = shared.as_inline_table().cloned().unwrap_or_else(bare);
    if whole.contains_key("path") {
        whole.insert("path", format!("../{name}").into());
    }
    let features = [shared, own].into_iter().filter_map(|each| each.get("features")?.as_array());
    let features: Array = features.flatten().filter_map(|feature| feature.as_str()).collect();
    if !features.is_empty() {
        whole.insert("features", features.into());
    }
    whole.extend(own.get("optional").and_then(Item::as_bool).map(|is| ("optional", is)));
    whole.fmt();
    whole
}

/// The names of a manifest's dependencies, on any target.
fn dependencies(parent: &Table) -> Vec<String> {
    let tables = parent.iter().filter_map(|(key, item)| Some((key, item.as_table()?)));
    let names = tables.flat_map(|(key, table)| match key.ends_with("dependencies") {
        true => table.iter().map(|(name, _)| name.into()).collect(),
        false => dependencies(table),
    });
    names.collect()
}

/// Our lock file, cut down to what `manifests` can reach.
fn lock(mut lock: DocumentMut, manifests: &BTreeMap<String, DocumentMut>) -> Result<String> {
    let packages = lock["package"].as_array_of_tables_mut().ok_or("no [[package]]")?;
    let text = |package: &Table, key| package[key].as_str().unwrap_or_default().to_owned();
    for package in packages.iter_mut() {
        let Some(manifest) = manifests.get(&text(package, "name")) else { continue };
        package["version"] = manifest["package"]["version"].clone();
        let names = dependencies(manifest.as_table());
        if let Some(entries) = package.get_mut("dependencies").and_then(Item::as_array_mut) {
            entries.retain(|entry| {
                let name = entry.as_str().and_then(|entry| entry.split(' ').next());
                names.iter().any(|each| Some(each.as_str()) == name)
            });
        }
    }
    // An entry has the version too if there are several.
    let labels = |package: &Table| {
        [text(package, "name"), format!("{} {}", text(package, "name"), text(package, "version"))]
    };
    let (mut reached, mut wanted) = (BTreeSet::new(), Vec::from(ROOTS.map(String::from)));
    while let Some(label) = wanted.pop() {
        if reached.insert(label.clone()) {
            let found = packages.iter().filter(|package| labels(package).contains(&label));
            let entries = found.filter_map(|package| package.get("dependencies")?.as_array());
            wanted.extend(entries.flatten().filter_map(|entry| Some(entry.as_str()?.into())));
        }
    }
    packages.retain(|package| labels(package).iter().any(|label| reached.contains(label)));
    Ok(lock.to_string())
}
