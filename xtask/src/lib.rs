//! Chores: run, test, install and dist.
