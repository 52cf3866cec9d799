//! Files that usually hold a secret.

use rustix::fs::{AtFlags, fstat, statat};

use super::entry::{Entry, Folder};
use super::permissions::{Permissions, Shape};
use super::rule::Rule;
use crate::host::acl::READ;

const NAMES: [&str; 18] = [
    ".env",
    ".envrc.local",
    ".git-credentials",
    ".htpasswd",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".vault_pass",
    "auth.json",
    "credentials",
    "credentials.json",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "secrets.json",
    "secrets.yaml",
    "secrets.yml",
];
const EXTENSIONS: [&str; 9] =
    ["env", "jks", "kdbx", "key", "p12", "pem", "pfx", "tfstate", "tfvars"];
/// Endings of `.env.*` files that are meant to be committed.
const TEMPLATES: [&str; 5] = ["defaults", "dist", "example", "sample", "template"];

pub fn looks_secret(name: &[u8]) -> bool {
    let among = |list: &[&str], text: &[u8]| list.iter().any(|it| it.as_bytes() == text);
    let extension =
        name.iter().rposition(|&byte| byte == b'.').map_or(&[][..], |dot| &name[dot + 1..]);
    among(&NAMES, name)
        || among(&EXTENSIONS, extension)
        || name.starts_with(b".env.") && !among(&TEMPLATES, extension)
}

/// Whether an open entry is a private key as the owner's ssh-keygen leaves one in a tree.
///
/// It asks for mode 644 and counts on umask 077, which a default ACL overrides. A key that git
/// checked out has another mode, and one that was unpacked or given a mode has another ctime.
pub fn is_new_key(entry: &Entry, found: &Permissions, folder: &Folder, rule: &Rule) -> bool {
    let is_made_here = found.access.users.contains_key(&rule.owner.uid);
    let is_candidate = found.shape == Shape::File
        && found.uid == rule.owner.uid
        && found.access.mask == Some(READ);
    let Some(file) = entry.file().filter(|_| is_made_here && is_candidate) else { return false };
    let mut start = [0; 64];
    let length = rustix::io::pread(file, &mut start, 0).unwrap_or(0);
    let line = start[..length].split(|&byte| byte == b'\n').next().unwrap_or_default();
    // With `-m PEM`, only its public half tells it from a web server's key.
    let has_public_half = || {
        let name = [entry.trail.name().to_bytes(), b".pub"].concat();
        statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).is_ok()
    };
    line.ends_with(b" PRIVATE KEY-----")
        && (line.starts_with(b"-----BEGIN OPENSSH") || has_public_half())
        && fstat(file)
            .is_ok_and(|it| (it.st_ctime, it.st_ctime_nsec) == (it.st_mtime, it.st_mtime_nsec))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_env_files_look_secret_and_their_public_twins_do_not() {
        for name in [".env", ".env.production", "prod.env", "id_ed25519", "server.key", "auth.json"]
        {
            assert!(looks_secret(name.as_bytes()), "{name}");
        }
        for name in [".env.example", "id_ed25519.pub", "key", "env.js", "monkey"] {
            assert!(!looks_secret(name.as_bytes()), "{name}");
        }
    }
}
