//! Finds the files that make up a profile.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::compose::Stock;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Links {
    extends: Option<String>,
    bundles: Vec<String>,
}

pub fn is_path(name: &str) -> bool {
    name.contains(std::path::is_separator) || name.ends_with(".toml")
}

/// `shelf` is the folder that has the user's `profiles/` and `bundles/`.
pub fn files(stock: Stock, shelf: &Path, profile: &str) -> Vec<PathBuf> {
    let place = |kind: &str, name: &str, from: &Path| match name.strip_prefix("~/") {
        Some(rest) => std::env::home_dir().unwrap_or_default().join(rest),
        None if is_path(name) => from.with_file_name("").join(name),
        None => shelf.join(format!("{kind}/{name}.toml")),
    };
    let (mut files, mut seen) = (Vec::new(), Vec::new());
    let mut next = Some((profile.to_owned(), PathBuf::new()));
    while let Some((name, from)) = next.take().filter(|link| !seen.contains(link)) {
        let file = place("profiles", &name, &from);
        let own = Some(&file).filter(|file| **file != from && file.is_file());
        let built_in = stock.profiles.iter().find(|(each, _)| *each == name);
        let text = match (own, built_in) {
            (Some(file), _) => read(file),
            (None, built_in) => built_in.map_or("", |(_, text)| text).into(),
        };
        let Links { extends, bundles } = toml::from_str(&text).unwrap_or_default();
        files.extend(own.cloned());
        let bundles = bundles.iter().map(|bundle| place("bundles", bundle, &file));
        files.extend(bundles.filter(|bundle| bundle.is_file()));
        seen.push((name, from));
        next = extends.map(|parent| (parent, file));
    }
    files
}

/// Composition has accepted it, so it is UTF-8, or else UTF-16.
fn read(file: &Path) -> String {
    let bytes = std::fs::read(file).unwrap_or_default();
    let units = bytes.as_chunks().0.iter().copied();
    let text = match bytes.as_slice() {
        [0xff, 0xfe, ..] | [_, 0, ..] => {
            String::from_utf16_lossy(&Vec::from_iter(units.map(u16::from_le_bytes)))
        }
        [0xfe, 0xff, ..] | [0, _, ..] => {
            String::from_utf16_lossy(&Vec::from_iter(units.map(u16::from_be_bytes)))
        }
        _ => String::from_utf8_lossy(&bytes).into(),
    };
    text.trim_start_matches('\u{feff}').replace('\r', "\n")
}
