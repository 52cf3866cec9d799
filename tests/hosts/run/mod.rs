//! Host tests: run.
