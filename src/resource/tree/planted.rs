//! Not written yet.
use super::{Rule, Shared, Tree};
use crate::resource::Step;
use anyhow::Result;
pub type Hazard = String;
pub fn hazards(_: &Tree, _: &Rule) -> Result<Vec<Hazard>> {
    Ok(Vec::new())
}
pub fn find(_: &Shared) -> Result<Vec<Hazard>> {
    Ok(Vec::new())
}
pub fn move_aside(_: &Shared, _: &mut Step) -> Result<()> {
    Ok(())
}
