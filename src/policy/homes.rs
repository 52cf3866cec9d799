//! Closes every person's home to agents. Nothing is ever loosened.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context as _, Result};

use super::{Context, Desired, paths, readers};
use crate::host::files::real_path;
use crate::resource::Phase;
use crate::resource::access::{Access, Rights};

pub fn want(cx: &Context, out: &mut Desired) -> Result<()> {
    let uids: Vec<_> = cx.managed().flat_map(|it| it.uids()).collect();
    let gids: Vec<_> = cx.managed().flat_map(|it| it.gids()).collect();
    let mut closing = Vec::new();
    let mut seen = BTreeSet::new();
    for person in cx.people() {
        let Some(home) = person.home.metadata().ok().filter(|it| it.is_dir()) else { continue };
        // A "home" such as / or /var/www that the account does not own is not theirs to close.
        let theirs = home.uid() == person.uid || person.home.starts_with("/home");
        if !theirs || !seen.insert((home.dev(), home.ino())) {
            continue;
        }
        let found = Rights::of(&person.home)
            .with_context(|| format!("cannot read {}", person.home.display()))?;
        let Some(found) = found else { continue };
        let agents_group = gids.iter().any(|it| it.contains(home.gid()));
        let most = if agents_group { 0o700 } else { cx.profile.homes.0 };
        let closed = found.clone().without(&uids, &gids).at_most(most);
        if closed != found {
            let path = real_path(&person.home);
            // A service's home under /var/lib or /usr is laid out by its package.
            if paths::is_system(&path)
                && !person.home.starts_with("/home")
                && person.uid != cx.owner.uid
            {
                continue;
            }
            if found.mode & 0o001 != 0 {
                closing.push(path.clone());
            }
            let why = "Only a closed home keeps an agent from the keys and files in it.";
            out.want(Access { path }, closed, why).phase(Phase::Walls);
        }
    }
    for reader in readers::of(&closing, cx) {
        let (home, service) = (reader.home.display(), &reader.account);
        out.note(format!(
            "{service} reads {home} today ({}) and will lose access. To give it back: sudo setfacl -m u:{service}:x {}",
            reader.sign,
            crate::host::text::shell_word(&home.to_string())
        ));
    }
    Ok(())
}
