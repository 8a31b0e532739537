//! The text editor of the terminal: keys in, lines out.

mod buffer;
mod burst;
mod composer;
mod decoder;
mod editor;
mod history;
mod input;
mod layout;
mod mentions;
mod menu;
mod picker;
mod ranking;
mod recall;
mod text;
mod view;

pub use composer::{Composer, Edit};
pub use decoder::Decoder;
pub use history::History;
pub use input::{Input, Key};
pub use mentions::mentions;
pub use menu::{Candidate, Completing};
pub use picker::{Item, Picked, Picker};
pub use view::View;
