//! Runs a turn: model requests and tool calls until nothing is owed.
