//! Host tests: walls.
