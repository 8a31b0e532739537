//! Text for a terminal: Markdown, code and diffs as safe, styled lines.

mod line;
mod verbatim;
mod wrap;

pub use line::{Colour, Line, Span, Style, width};
pub use verbatim::plain;
