//! Folders depend one way only, in the order that docs/architecture.md gives.

use std::path::{Path, PathBuf};

const ORDER: [&str; 12] = [
    "profile", "host", "git", "gateway", "run", "resource", "heal", "policy", "engine", "audit",
    "render", "cli",
];

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn no_folder_uses_a_later_one() {
    let uses = regex::Regex::new(r"crate::(\w+|\{[^;]*)").unwrap();
    let mut wrong = Vec::new();
    for (rank, folder) in ORDER.iter().enumerate() {
        for file in files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder)) {
            let text = std::fs::read_to_string(&file).unwrap();
            for used in uses.captures_iter(&text) {
                let mut names = used[1].split(|it: char| !it.is_alphanumeric());
                // The engine knows no feature, though it comes after them.
                let barred = |name: &str| {
                    ORDER[rank + 1..].contains(&name) || (*folder, name) == ("engine", "policy")
                };
                wrong.extend(
                    names
                        .find(|name| barred(name))
                        .map(|name| format!("{} uses {name}", file.display())),
                );
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}
