//! Gives an AI coding agent its own contained account. `docs/architecture.md` is the map.

pub mod gateway;
pub mod git;
pub mod run;
