//! CSV: each row with its columns' names, so that it makes sense alone.

use harness_sdk::prelude::*;
use harness_seams::documents::Block;
use harness_table::{Row, Table};

pub fn read(text: &str) -> Result<Vec<Block>> {
    let is_header = |cells: &[String], usual: usize| {
        cells.iter().filter(|cell| !cell.is_empty()).count() >= usual.div_ceil(2).max(usual.min(2))
    };
    let Some(Table { titles, header, rows }) = harness_table::read(text, is_header)? else {
        return Ok(crate::plain::read(text));
    };
    let bare = |row: &Row| Block::new(row.cells.join(", ")).line(row.line);
    let named = |row: &Row| {
        let cells = row.cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
        let cells =
            cells.map(|(at, cell)| match header.cells.get(at).filter(|name| !name.is_empty()) {
                // A file with no header must not repeat all of its first row in each other.
                Some(name) => format!("{name:.80}: {cell}"),
                None => cell.clone(),
            });
        Block::new(Vec::from_iter(cells).join("; ")).line(row.line)
    };
    let mut blocks = Vec::from_iter(titles.iter().chain([&header]).map(bare));
    let mut bytes = 0;
    for block in rows.iter().map(named) {
        bytes += block.text.len() as u64;
        if bytes > crate::MAX_UNPACKED_BYTES {
            return Err(crate::too_large());
        }
        blocks.push(block);
    }
    Ok(blocks)
}
