//! Tables: each row with its columns' names, so that it makes sense alone.

use harness_sdk::prelude::*;
use harness_seams::documents::Block;
use harness_table::{Row, Table};

const PART_BYTES: usize = 700;

pub fn read(text: &str) -> Result<Vec<Block>> {
    // A wrong label misleads more than a missing one, so a row with a number is no header, but for a year or several months.
    let is_year = |cell: &str| cell.parse().is_ok_and(|year: u32| (1900..2100).contains(&year));
    let is_month = |cell: &str| {
        cell.split_once(['-', '/']).is_some_and(|(year, month)| {
            is_year(year) && month.parse().is_ok_and(|month: u8| (1..=12).contains(&month))
        })
    };
    let is_number = |cell: &&String| {
        cell.contains(char::is_numeric) && !cell.contains(char::is_alphabetic) && !is_year(cell)
    };
    let has_numbers = |cells: &[String]| {
        let numbers = Vec::from_iter(cells.iter().filter(is_number));
        numbers.len() == 1 || !numbers.iter().all(|cell| is_month(cell))
    };
    let merit =
        |cells: &[String], usual: usize| match cells.iter().filter(|cell| !cell.is_empty()).count()
        {
            _ if has_numbers(cells) => 0,
            named if cells.len() >= usual && named + 1 >= usual => 2,
            named => usize::from(named >= usual.div_ceil(2).max(2)),
        };
    // What follows a row that fills three columns or more is data, whatever that row was.
    let is_headed = |Table { titles, header, .. }: &Table| {
        let filled = |row: &Row| row.cells.iter().filter(|cell| !cell.is_empty()).count();
        titles.iter().all(|title| filled(title) < header.cells.len().max(3))
    };
    let Some(Table { titles, header, rows }) = harness_table::read(text, merit)?.filter(is_headed)
    else {
        return Ok(crate::plain::read(text));
    };
    let bare = |row: &Row| Block::new(row.cells.join(", ")).line(row.line);
    let named = |row: &Row| {
        let cells = row.cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
        let cells =
            cells.map(|(at, cell)| match header.cells.get(at).filter(|name| !name.is_empty()) {
                // If the first row was no header after all, it must not be repeated whole.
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

/// A drawn table in parts of about a passage's size, each under the header. `line` is the first row's, or 0.
pub fn parts<'a>(header: &str, rows: impl Iterator<Item = &'a str>, line: u32) -> Vec<Block> {
    let mut blocks = vec![Block::new(header).line(line)];
    let repeated = if header.len() < PART_BYTES { header } else { "" };
    for (number, row) in (line + header.lines().count() as u32..).zip(rows) {
        match blocks.last_mut() {
            Some(last) if last.text.len() < PART_BYTES + repeated.len() => {
                last.text.extend(["\n", row])
            }
            _ => blocks.push(
                Block::new(format!("{repeated}\n{row}").trim_start()).line(if line > 0 {
                    number
                } else {
                    0
                }),
            ),
        }
    }
    blocks
}
