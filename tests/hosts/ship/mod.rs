//! Host tests: ship.
