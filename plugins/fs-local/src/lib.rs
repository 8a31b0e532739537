//! Files and search on this machine.
