//! DOCX: paragraphs, headings, the rows of tables, and notes. Tracked changes are taken as accepted.

mod line;

use std::collections::HashMap;
use std::io::{Cursor, Read};

use harness_sdk::prelude::*;
use harness_seams::documents::Block;
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;
use zip::result::ZipError;

use self::line::Line;
use crate::{MAX_UNPACKED_BYTES, damaged, invalid, too_large};

/// What they hold is said elsewhere too, or no longer holds.
const SKIPPED: [&str; 8] =
    ["Fallback", "del", "moveFrom", "pPrChange", "rPrChange", "tcPrChange", "trPrChange", "tabs"];
const OTHER_PARTS: [(&str, &str); 3] = [
    ("footnotes", "Footnotes"),
    ("endnotes", "Endnotes"),
    ("header1 header2 header3 footer1 footer2 footer3", "Page headers and footers"),
];
/// An outline level from this on means body text.
const BODY_LEVEL: u8 = 9;
const MAX_DEPTH: i32 = 256;
/// As many as Word allows.
const MAX_COLUMNS: usize = 63;

pub fn read(bytes: &[u8]) -> Result<Vec<Block>> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let mut room = MAX_UNPACKED_BYTES;
    let mut part = |name: &str| match archive.by_name(&format!("word/{name}.xml")) {
        Err(ZipError::FileNotFound) => Ok(None),
        Ok(file) if file.size() > room => Err(too_large()),
        file => {
            let mut bytes = Vec::new();
            room -=
                file.map_err(damaged)?.take(room).read_to_end(&mut bytes).map_err(damaged)? as u64;
            Ok(harness_encoding::decode(&bytes))
        }
    };
    // Word for the web gives it the second name.
    let Some(body) =
        part("document")?.map_or_else(|| part("document2"), |found| Ok(Some(found)))?
    else {
        return Err(invalid("it is an archive, but no Word document")
            .remedy("convert it to PDF, DOCX or CSV"));
    };
    let levels = heading_styles(&part("styles")?.unwrap_or_default())?;
    let mut found = blocks(&body, &levels)?;
    for (names, title) in OTHER_PARTS {
        let mut notes = Vec::new();
        for name in names.split(' ') {
            notes.extend(blocks(&part(name)?.unwrap_or_default(), &levels)?);
        }
        notes.dedup();
        found.extend(
            (!notes.is_empty()).then(|| Block::new(title).level(1)).into_iter().chain(notes),
        );
    }
    Ok(found)
}

enum Step<'a> {
    Open(&'a str, &'a BytesStart<'a>),
    Close(&'a str),
    Text(&'a str),
}

fn walk(xml: &str, mut visit: impl FnMut(Step)) -> Result<()> {
    let mut reader = quick_xml::Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let mut depth = 0;
    loop {
        match reader.read_event().map_err(damaged)? {
            Event::Start(_) if depth == MAX_DEPTH => {
                return Err(damaged(format!("it nests over {MAX_DEPTH} deep")));
            }
            Event::Start(tag) if SKIPPED.contains(&tag.local_name().as_ref()) => {
                reader.read_to_end(tag.name()).map_err(damaged)?;
            }
            Event::Start(tag) => {
                depth += 1;
                visit(Step::Open(tag.local_name().as_ref(), &tag));
            }
            Event::End(tag) => {
                depth -= 1;
                visit(Step::Close(tag.local_name().as_ref()));
            }
            Event::Text(text) => visit(Step::Text(&text)),
            Event::CData(text) => visit(Step::Text(&text)),
            Event::GeneralRef(name) => {
                visit(Step::Text(
                    &quick_xml::escape::unescape(&format!("&{};", &*name)).map_err(damaged)?,
                ));
            }
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

fn attribute(tag: &BytesStart, name: &str) -> String {
    let found = tag.attributes().flatten().find(|it| it.key.local_name().as_ref() == name);
    found.map(|it| it.value.into_owned()).unwrap_or_default()
}

/// A heading's level from its outline level, and 0 for body text.
fn outline_level(tag: &BytesStart) -> u8 {
    attribute(tag, "val")
        .parse()
        .ok()
        .filter(|level| *level < BODY_LEVEL)
        .map_or(0, |level: u8| level + 1)
}

fn named_level(name: &str) -> Option<u8> {
    let name = name.to_ascii_lowercase();
    if name == "title" { Some(1) } else { name.strip_prefix("heading")?.trim().parse().ok() }
}

/// Levels by style id. Ids differ with the language, but the built-in names do not.
fn heading_styles(xml: &str) -> Result<HashMap<String, u8>> {
    let (mut levels, mut id) = (HashMap::new(), String::new());
    walk(xml, |step| {
        let level = match step {
            Step::Open("style", tag) => return id = attribute(tag, "styleId"),
            Step::Open("name", tag) => named_level(&attribute(tag, "val")),
            Step::Open("basedOn", tag) => levels.get(&attribute(tag, "val")).copied(),
            Step::Open("outlineLvl", tag) => Some(outline_level(tag)),
            _ => None,
        };
        levels.extend(level.map(|level| (id.clone(), level)));
    })?;
    Ok(levels)
}

#[derive(PartialEq)]
enum Part {
    Paragraph,
    Row,
    Table,
}

fn blocks(xml: &str, levels: &HashMap<String, u8>) -> Result<Vec<Block>> {
    let (mut done, mut line) = (Vec::new(), Line::default());
    // How many columns each open cell covers.
    let mut spans = Vec::new();
    let columns = |tag: &BytesStart| attribute(tag, "val").parse().unwrap_or(0).min(MAX_COLUMNS);
    // A text box's paragraphs lie within another, and a cell's within a row.
    let mut open = Vec::<(Part, Block)>::new();
    walk(xml, |step| match (step, open.last_mut()) {
        (Step::Open("p", _), _) => open.push((Part::Paragraph, Block::new(""))),
        (Step::Open("tr", _), _) => open.push((Part::Row, Block::new(""))),
        (Step::Open("tbl", _), _) => open.push((Part::Table, Block::new(""))),
        (Step::Open("pStyle", tag), Some((_, block))) => {
            let style = attribute(tag, "val");
            block.level = levels.get(&style).copied().or_else(|| named_level(&style)).unwrap_or(0);
        }
        (Step::Open("outlineLvl", tag), Some((_, block))) => block.level = outline_level(tag),
        (Step::Open("gridBefore", tag), Some((_, row))) => row.text += &"| ".repeat(columns(tag)),
        (Step::Open("tc", _), Some((_, row))) => {
            row.text += "| ";
            spans.push(1);
        }
        (Step::Open("gridSpan", tag), _) => {
            spans.last_mut().into_iter().for_each(|it| *it = columns(tag))
        }
        (Step::Close("tc"), Some((_, row))) => {
            row.text += &"| ".repeat(spans.pop().unwrap_or(1).saturating_sub(1));
        }
        (Step::Close("p" | "tr" | "tbl"), _) => {
            let Some((part, block)) = open.pop().filter(|(_, block)| !block.text.trim().is_empty())
            else {
                return;
            };
            let text = block.text.trim();
            match open.last_mut() {
                Some((Part::Row, row)) => row.text.extend([&*text.replace('\n', " "), " "]),
                Some((Part::Table, table)) => table.text.extend([text, "\n"]),
                _ if part == Part::Table => {
                    done.extend(crate::table::parts(
                        text.lines().next().unwrap_or_default(),
                        text.lines().skip(1),
                        0,
                    ));
                }
                _ => done.push(Block::new(text).level(block.level)),
            }
        }
        (step, Some((_, block))) => line.add(step, &mut block.text),
        _ => {}
    })?;
    Ok(done)
}
