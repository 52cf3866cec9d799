//! Not written yet.

use super::{Description, Kind, Step, Transition};
use crate::host::facts::Facts;

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Tree {}

impl std::fmt::Display for Tree {
    fn fmt(&self, _: &mut std::fmt::Formatter) -> std::fmt::Result {
        todo!()
    }
}

impl Kind for Tree {
    type State = bool;
    fn read(&self, _: &Facts) -> anyhow::Result<Option<bool>> {
        todo!()
    }
    fn write(&self, _: &Transition<bool>, _: &mut Step) -> anyhow::Result<()> {
        todo!()
    }
    fn describe(&self, _: &bool) -> Description {
        todo!()
    }
}

use crate::host::accounts::IdRange;
pub fn hand_over(
    _: &std::path::Path,
    _: &[IdRange],
    _: &[IdRange],
    _: (u32, u32),
) -> anyhow::Result<u64> {
    Ok(0)
}
