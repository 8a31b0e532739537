//! An agent runtime in which everything is a plugin.
