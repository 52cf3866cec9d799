//! Host tests: gateway.
