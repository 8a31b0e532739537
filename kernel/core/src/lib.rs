//! Registry, hooks, lifecycle, loaders and profile composition.
