//! Text for a terminal: Markdown, code and diffs as safe, styled lines.

mod diff;
mod highlight;
mod line;
mod markdown;
mod verbatim;
mod wrap;

pub use diff::diff;
pub use highlight::code;
pub use line::{Colour, Line, Span, Style, width};
pub use markdown::{Markdown, markdown};
pub use verbatim::plain;
