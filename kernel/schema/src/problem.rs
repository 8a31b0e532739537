//! What a check reports.

/// One step from a value to a part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// A key of an object.
    Key(String),
    /// A position in an array, from zero.
    Index(usize),
}

/// One way in which a value breaks its schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Where the fault is. For an unknown or missing key, it ends in that key.
    pub path: Vec<Step>,
    /// The sort of fault.
    pub kind: Kind,
    /// What is wrong, naming the value by its path.
    pub cause: String,
    /// What to do about it, in words that suit both TOML and JSON.
    pub remedy: String,
}

/// The sorts of [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An object has a key that its schema does not allow.
    UnknownKey,
    /// An object lacks a key that its schema requires.
    MissingKey,
    /// Any other fault.
    Invalid,
}
