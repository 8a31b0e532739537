//! The names by which a rule can mean a tool.

use harness_seams::tools::{NAMESPACE_SEPARATOR, Offered, ToolUse};

/// How other agents begin the name of a server's tool, in rules that people bring along.
const FOREIGN_PREFIX: &str = "mcp__";

#[derive(Clone, Copy)]
pub struct Named<'a> {
    /// What the model calls it.
    pub name: &'a str,
    /// Empty unless it is of a toolset.
    pub full_name: &'a str,
}

impl<'a> Named<'a> {
    pub fn namespace(self) -> Option<&'a str> {
        self.full_name.split_once(NAMESPACE_SEPARATOR).map(|(namespace, _)| namespace)
    }

    /// The name that goes on meaning this tool, whatever others come and go.
    pub fn lasting(self) -> &'a str {
        if self.full_name.is_empty() { self.name } else { self.full_name }
    }

    /// For a tool of a toolset: the names that it did not choose freely.
    pub fn qualified(self) -> [String; 3] {
        let namespace = self.namespace().unwrap_or(self.full_name);
        let foreign = |rest: &str| format!("{FOREIGN_PREFIX}{rest}");
        [self.full_name.into(), foreign(self.full_name), foreign(namespace)]
    }

    /// What it may be called when no other tool has the same name. A namespace can hold the separator.
    pub fn unqualified(self) -> impl Iterator<Item = &'a str> {
        let separators = self.full_name.match_indices(NAMESPACE_SEPARATOR);
        separators.map(move |(at, separator)| &self.full_name[at + separator.len()..])
    }
}

impl<'a> From<&'a ToolUse> for Named<'a> {
    fn from(call: &'a ToolUse) -> Self {
        Self { name: &call.name, full_name: &call.full_name }
    }
}

impl<'a> From<&'a Offered> for Named<'a> {
    fn from(tool: &'a Offered) -> Self {
        Self { name: &tool.name, full_name: &tool.full_name }
    }
}
