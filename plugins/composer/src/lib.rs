//! The text editor of the terminal: keys in, lines out.
