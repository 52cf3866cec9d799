//! Plans, audits and errors as text for people and for machines.

pub mod audit;
mod diff;
pub mod plan;
pub mod style;
mod summary;
