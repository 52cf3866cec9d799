//! Not written yet.

use super::Check;
use crate::policy::Context;

pub fn checks(_: &Context) -> Vec<Check> {
    Vec::new()
}
