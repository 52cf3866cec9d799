//! Host tests: trees.
