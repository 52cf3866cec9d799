//! File names that usually hold a secret. Contents are never read here.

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
