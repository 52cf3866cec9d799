//! Not written yet.

pub struct Wsl {
    pub distribution: String,
}
pub fn detect() -> Option<Wsl> {
    None
}
pub fn id_offset() -> u32 {
    0
}
