//! Not written yet.

use anyhow::Result;

use super::{Context, Desired};

pub fn want(_: &Context, _: &mut Desired) -> Result<()> {
    Ok(())
}
