//! The place of a tree: whether it can be shared, the folders that lead to it, and the second
//! mount through which agents reach a tree inside a home.

use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use rustix::fs::{self, AtFlags, CWD, StatVfsMountFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;

use super::Tree;
use super::entry::{Entry, Folder};
use super::permissions::{Permissions, Shape, path_of};
use super::rule::{Level, Role, Rule};
use crate::host::acl::{Acl, EXECUTE, Which};
use crate::host::files::{self, Perms, Place, if_found};

/// From linux/magic.h. WSL shows Windows drives over 9p.
const V9FS_MAGIC: u64 = 0x0102_1997;

impl Tree {
    /// `None` if the folder is not there, or has been moved and left a link behind.
    pub fn open(&self) -> Result<Option<Folder>> {
        match Entry::open_top(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotADirectory => Ok(None),
            opened => if_found(opened).with_context(|| format!("cannot open {}", self.shown())),
        }
    }

    pub fn agent_path(&self) -> &Path {
        self.view.as_deref().unwrap_or(&self.path)
    }

    /// Refuses a place where sharing would not work.
    pub(super) fn check(&self, rule: &Rule) -> Result<()> {
        let nearest = self.path.ancestors().find(|it| it.exists()).unwrap_or(Path::new("/"));
        check_filesystem(nearest)
            .with_context(|| format!("cannot share {}", self.path.display()))?;
        if let Some(top) = if_found(self.path.metadata())? {
            ensure!(
                [0, rule.owner.uid].contains(&top.uid())
                    || rule.member_with_uid(top.uid()).is_some(),
                "{} belongs to uid {}, who is not the owner\nif it is yours to share: sudo chown {} {0}",
                self.path.display(),
                top.uid(),
                rule.owner.name
            );
        }
        if let Some(view) = &self.view {
            let is_taken =
                !is_mount(view) && view.read_dir().is_ok_and(|mut it| it.next().is_some());
            ensure!(
                !is_taken,
                "agents would reach the tree at {}, which is not empty\nmove that away",
                view.display()
            );
        }
        self.agent_path().ancestors().skip(1).try_for_each(|folder| check_passage(folder, rule))
    }

    /// The folders that are yet to be made, outermost first.
    pub(super) fn missing_folders(&self) -> Vec<PathBuf> {
        let leading = std::iter::once(&self.path).chain(&self.view).flat_map(|it| it.ancestors());
        let mut missing: Vec<_> = leading.filter(|it| !it.exists()).map(PathBuf::from).collect();
        missing.reverse();
        missing
    }

    pub(super) fn make_folder(&self, path: &Path, rule: &Rule) -> Result<()> {
        let place = Place::of(path)?;
        // A folder is root's and closed until it is finished.
        if place.stat()?.is_some_and(|stat| Perms::of(&stat) != Perms::root(0o700)) {
            return Ok(());
        }
        let owners = |mode| Perms { uid: rule.owner.uid, gid: rule.owner.gid, mode };
        if path != self.path {
            let in_owners = fs::fstat(&place.folder)?.st_uid == rule.owner.uid;
            return Ok(place.make_dir(if in_owners {
                owners(0o755)
            } else {
                Perms::root(0o755)
            })?);
        }
        // Closed to strangers at the top. Below, files are as readable as anywhere, so that a
        // project can be mounted into a container that runs as any uid.
        place.make_dir(owners(0o750))?;
        let plain = Permissions::plain(Shape::Folder, rule.owner.uid, rule.owner.gid, 0o755);
        if let Ok(Permissions { default: Some(default), .. }) = rule.shared(&plain, Level::Top) {
            default.set(files::open_dir(path)?, Which::Default)?;
        }
        Ok(())
    }

    pub(super) fn lacks_view(&self) -> bool {
        let inode = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        self.view
            .as_ref()
            .is_some_and(|view| inode(view).is_none() || inode(view) != inode(&self.path))
    }

    pub fn mount_view(&self, top: &Folder) -> Result<()> {
        let (Some(view), true) = (&self.view, self.lacks_view()) else { return Ok(()) };
        // What is there shows a folder that has since been replaced.
        self.unmount_view()?;
        let (source, target, none) = (path_of(top.as_fd()), files::open_dir(view)?, None::<&str>);
        mount(Some(&*source), &*path_of(target.as_fd()), none, MsFlags::MS_BIND, none)
            // Otherwise unmounting the view would also unmount what is mounted in the tree.
            .and_then(|()| mount(none, view, none, MsFlags::MS_SLAVE, none))
            .with_context(|| format!("cannot mount {} at {}", self.path.display(), view.display()))
    }

    pub(super) fn unmount_view(&self) -> Result<()> {
        let Some(view) = self.view.as_ref().filter(|view| is_mount(view)) else { return Ok(()) };
        umount2(view, MntFlags::MNT_DETACH | MntFlags::UMOUNT_NOFOLLOW)
            .with_context(|| format!("cannot unmount {}", view.display()))
    }
}

fn is_mount(path: &Path) -> bool {
    let stat = fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
    stat.is_ok_and(|it| it.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

fn check_filesystem(folder: &Path) -> Result<()> {
    const WAY_OUT: &str = "keep the tree on a Linux filesystem, such as /srv/projects";
    if fs::statfs(folder)?.f_type as u64 == V9FS_MAGIC {
        bail!("it is on a Windows drive or another 9p share, which has no POSIX ACLs\n{WAY_OUT}");
    }
    if fs::getxattr(folder, Which::Default.attribute(), &mut [0u8; 0]) == Err(Errno::OPNOTSUPP) {
        bail!("its filesystem has no POSIX ACLs\n{WAY_OUT}");
    }
    ensure!(
        !fs::statvfs(folder)?.f_flag.contains(StatVfsMountFlags::RDONLY),
        "its filesystem is read-only"
    );
    let known = fs::statx(CWD, folder, AtFlags::empty(), StatxFlags::empty())?.stx_attributes_mask;
    ensure!(known.contains(StatxAttributes::MOUNT_ROOT), "a safe walk needs Linux 5.8 or later");
    Ok(())
}

/// Opening a folder on the way would expose the rest of it, so that is for its owner to decide.
fn check_passage(folder: &Path, rule: &Rule) -> Result<()> {
    let Some(stat) = if_found(folder.metadata())?.filter(|it| it.mode() & 0o001 == 0) else {
        return Ok(());
    };
    let acl =
        Acl::get(files::open_dir(folder)?, Which::Access)?.unwrap_or(Acl::from_mode(stat.mode()));
    for member in rule.members.iter().filter(|it| it.role != Role::KeptOut) {
        let by_group =
            if stat.gid() == member.gid { Some(&acl.group) } else { acl.groups.get(&member.gid) };
        let rights = acl.users.get(&member.uid).or(by_group).unwrap_or(&0) & acl.group_bits();
        ensure!(
            rights & EXECUTE != 0,
            "{} could not reach the tree: it may not pass through {}\nmove the tree, or let everyone pass with: sudo chmod o+x {1}",
            member.name,
            folder.display()
        );
    }
    Ok(())
}
