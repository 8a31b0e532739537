//! The sessions subcommands.
