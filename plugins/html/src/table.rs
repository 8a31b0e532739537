//! Tables. `htmd`'s own pads every cell to its column's width, and knows no spans.

use htmd::Element;
use htmd::element_handler::{Context, HandlerResult, Handlers};
use htmd::node::Node;

/// Spans are honoured up to here, which bounds the empty cells that they add.
const MAX_SPANNED_COLUMNS: usize = 32;

pub(super) fn convert(handlers: &dyn Handlers, table: &Element<'_>) -> Option<HandlerResult> {
    let content =
        |node: &Node<'_>| handlers.walk_children(node, Context::BLOCK).content.trim().to_owned();
    let (mut blocks, mut rows) = (Vec::new(), Vec::new());
    let mut rows_covered = [0; MAX_SPANNED_COLUMNS];
    for section in table.node.children().iter() {
        if section.tag_name() == Some("caption") {
            blocks.push(content(&section));
            continue;
        }
        for row in section.children().iter().filter(|row| row.tag_name() == Some("tr")) {
            rows.push(cells(&row, &mut rows_covered, content));
        }
    }
    let width = rows.iter().map(Vec::len).max().unwrap_or_default();
    let holds_blocks = |cell: &String| {
        cell.lines()
            .any(|line| ["```", "| ", "# ", "## "].iter().any(|mark| line.starts_with(mark)))
            && cell.contains('\n')
    };
    if width < 2 || rows.iter().flatten().any(holds_blocks) {
        // It lays a page out, and holds no data.
        blocks.extend(rows.into_iter().flatten().filter(|cell| !cell.is_empty()));
    } else {
        rows[0].resize(width, String::new());
        rows.insert(1, vec!["---".into(); width]);
        blocks.push(rows.iter().map(|row| line(row)).collect::<Vec<_>>().join("\n"));
    }
    Some(format!("\n\n{}\n\n", blocks.join("\n\n")).into())
}

/// With an empty cell wherever a span reaches. `rows_covered` says how far down that is.
fn cells(
    row: &Node<'_>,
    rows_covered: &mut [usize],
    content: impl Fn(&Node<'_>) -> String,
) -> Vec<String> {
    let mut cells = Vec::new();
    for cell in row.children().iter().filter(|cell| cell.tag_name() == Some("td")) {
        while rows_covered.get(cells.len()).is_some_and(|rows| *rows > 0) {
            cells.push(String::new());
        }
        let span = |name| cell.attr(name).and_then(|it| it.parse().ok()).unwrap_or(1_usize).max(1);
        for rows in rows_covered.iter_mut().skip(cells.len()).take(span("colspan")) {
            *rows = span("rowspan");
        }
        cells.push(content(&cell));
    }
    rows_covered.iter_mut().for_each(|rows| *rows = rows.saturating_sub(1));
    cells
}

fn line(cells: &[String]) -> String {
    let flat = |cell: &String| super::one_line(cell).replace('|', "\\|");
    format!("| {} |", cells.iter().map(flat).collect::<Vec<_>>().join(" | "))
}
