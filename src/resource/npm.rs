//! Not written yet.

use super::{Description, Kind, Step, Transition};
use crate::host::facts::Facts;

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Npm {}

impl std::fmt::Display for Npm {
    fn fmt(&self, _: &mut std::fmt::Formatter) -> std::fmt::Result {
        todo!()
    }
}

impl Kind for Npm {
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
