//! Reads CSV as people save it: with any usual separator, blank rows, and titles above the header. A
//! plain library.

use std::cmp::Reverse;

use harness_sdk::prelude::*;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows the separator and the header are judged from.
const SAMPLE_ROWS: usize = 50;
/// Put after the text. If it does not come out as a row, a quote has swallowed it.
const END: &str = "\u{1}end";

/// A row that is not blank.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// Where it begins, from 1.
    pub line: u32,
    /// Trimmed, and without the empty ones at the end.
    pub cells: Vec<String>,
}

/// A file's rows.
pub struct Table {
    /// Those above the header.
    pub titles: Vec<Row>,
    /// The columns' names.
    pub header: Row,
    /// Those below it.
    pub rows: Vec<Row>,
}

/// The header is the first row that `is_header` accepts, given its cells and the usual number of them.
/// `None` if there is no such row near the top. Line ends must be `\n`.
pub fn read(text: &str, is_header: impl Fn(&[String], usize) -> bool) -> Result<Option<Table>> {
    let (text, separators) = match text.as_bytes() {
        // Excel's hint. Its line end stays, so that lines keep their numbers.
        [b's', b'e', b'p', b'=', stated, b'\n', ..] => (&text[5..], vec![*stated]),
        _ => (text, SEPARATORS.into()),
    };
    let text = format!("{text}\n{END}");
    let judged = separators.into_iter().filter_map(|separator| {
        let sample = Vec::from_iter(
            rows(&text, separator).take(SAMPLE_ROWS).filter(|row| row.cells != [END]),
        );
        let count = |width: usize| sample.iter().filter(|row| row.cells.len() == width).count();
        let widths = sample.iter().map(|row| row.cells.len());
        let width = widths.max_by_key(|&width| {
            (width > 1 && count(width) * 4 >= sample.len(), count(width), width)
        })?;
        let at = sample.iter().position(|row| is_header(&row.cells, width))?;
        Some(((width > 1, count(width), Reverse(at), width), separator, at))
    });
    let Some((_, separator, at)) = judged.min_by_key(|(merit, ..)| Reverse(*merit)) else {
        return Ok(None);
    };
    let mut titles = Vec::from_iter(rows(&text, separator));
    if let Some(open) = titles.pop().filter(|last| last.cells != [END]) {
        return Err(Error::new(
            code::INVALID,
            format!("a quote in line {} is never closed", open.line),
        )
        .remedy("close it, and double any quote within a cell"));
    }
    let rows = titles.split_off(at + 1);
    Ok(titles.pop().map(|header| Table { titles, header, rows }))
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    // Reading text from memory, with rows of any length, can't fail.
    reader.from_reader(text.as_bytes()).into_records().flatten().filter_map(|record| {
        let width = Vec::from_iter(&record).iter().rposition(|cell| !cell.is_empty())? + 1;
        let place = record.position()?;
        let blank = text
            .as_bytes()
            .get(place.byte() as usize..)?
            .iter()
            .take_while(|it| **it == b'\n')
            .count();
        let cells = record.iter().take(width).map(String::from).collect();
        Some(Row { line: place.line() as u32 + blank as u32, cells })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wide(cells: &[String], usual: usize) -> bool {
        cells.len() >= usual
    }

    #[test]
    fn each_way_of_saving_gives_the_same_rows() {
        for (text, line) in [
            ("a,b\n\"1,5\",x y\n", 2),
            ("a;b\n1,5;x y", 2),
            ("sep=;\na;b\n1,5;x y\n", 3),
            ("Prices, as of May\t\n\n a \tb\t\n\t\t\n\n1,5\tx y\t\n\n", 6),
            ("Prices\n\na|b\n1,5|\"x y\"\n", 4),
        ] {
            let table = read(text, wide).unwrap().unwrap();
            assert_eq!(table.header.cells, ["a", "b"], "{text:?}");
            assert_eq!(
                table.rows,
                [Row { line, cells: vec!["1,5".into(), "x y".into()] }],
                "{text:?}"
            );
        }
    }

    #[test]
    fn an_open_quote_is_named() {
        let error = read("a,b\n1,2\n3,\"x\n4,5\n", wide).err().unwrap();
        assert_eq!(error.message, "a quote in line 3 is never closed");
    }
}
