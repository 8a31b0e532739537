//! Text for a terminal: Markdown, code and diffs as safe, styled lines.

mod line;

pub use line::{Colour, Line, Span, Style, width};
