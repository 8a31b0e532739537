//! What the plugins that give an agent text from files have in common. A plain library.

mod files;
mod reach;
mod report;
mod text;
mod told;

pub use files::{Files, Side, is_prose};
pub use reach::entrance;
pub use report::{Report, Warner};
pub use text::{Portion, Text};
pub use told::{Telling, Told};
