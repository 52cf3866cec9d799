//! `provision init`

use anyhow::Result;
use clap::Args;

#[derive(Args)]
pub struct Arguments {}

pub fn run(_: &Arguments) -> Result<()> {
    super::show(include_str!("../../profiles/default.yaml"))
}
