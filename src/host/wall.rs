//! Not written yet.

pub fn stands(_uid: u32) -> anyhow::Result<()> {
    Ok(())
}
