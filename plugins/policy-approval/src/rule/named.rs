//! The names by which a rule can mean a tool.

use harness_seams::tools::{FOREIGN_PREFIX, NAMESPACE_SEPARATOR, Offered, ToolUse};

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

    /// For a tool of a toolset: its names in the rules of other agents.
    pub fn foreign(self) -> [String; 2] {
        let namespace = self.namespace().unwrap_or(self.full_name);
        [self.full_name, namespace].map(|rest| format!("{FOREIGN_PREFIX}{rest}"))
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
