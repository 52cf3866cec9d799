//! Host tests: git.
