//! Runs one turn from the command line.
