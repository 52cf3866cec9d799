//! The profile, settled against this machine: who the owner is, and which ids each agent has or
//! will have. Because ids are chosen here, the plan of a fresh machine is exact.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::{History, ids, paths};
use crate::host::accounts::{Account, IdRange};
use crate::host::facts::Facts;
use crate::host::files::Perms;
use crate::profile::{self, FilePath, Name, Problem, Profile, Source, did_you_mean};

/// An agent's or the push user's account, as it will be after the apply.
#[derive(Clone, Debug)]
pub struct Managed {
    pub account: Account,
    pub subuids: Vec<IdRange>,
    pub subgids: Vec<IdRange>,
    /// False until apply has made it.
    pub exists: bool,
}

impl Managed {
    /// Every uid that its processes and files can have, its own first.
    pub fn uids(&self) -> Vec<IdRange> {
        [&[IdRange::only(self.uid)], &self.subuids[..]].concat()
    }

    pub fn gids(&self) -> Vec<IdRange> {
        [&[IdRange::only(self.gid)], &self.subgids[..]].concat()
    }

    pub fn perms(&self, mode: u32) -> Perms {
        Perms { uid: self.uid, gid: self.gid, mode }
    }
}

impl std::ops::Deref for Managed {
    type Target = Account;

    fn deref(&self) -> &Account {
        &self.account
    }
}

#[derive(Clone, Debug)]
pub struct Agent {
    pub name: Name,
    pub settings: profile::Agent,
    pub managed: Managed,
}

impl Agent {
    /// Root's folder for this agent's settings. Everyone can read it.
    pub fn config_dir(&self) -> PathBuf {
        profile::agent_dir(&self.name)
    }

    /// `KEY="value"` lines, for a shell or `EnvironmentFile=`.
    pub fn env_file(&self) -> PathBuf {
        self.config_dir().join("env")
    }
}

impl std::ops::Deref for Agent {
    type Target = Managed;

    fn deref(&self) -> &Managed {
        &self.managed
    }
}

pub struct Context {
    /// As it will be installed: the owner pinned, trees at their real paths, and the files that it
    /// names at their copies under /etc/provision.
    pub profile: Profile,
    pub source: Source,
    pub facts: Facts,
    pub history: History,
    pub owner: Account,
    pub agents: Vec<Agent>,
    pub push: Option<Managed>,
    /// Where our binary will be, for units and hooks to name.
    pub program: PathBuf,
    directory_people: Vec<Account>,
    pub(super) named_files: Vec<paths::NamedFile>,
}

impl Context {
    /// `owner` overrides the default, for a saved plan.
    pub fn new(
        source: Source,
        mut profile: Profile,
        owner: Option<&str>,
        facts: Facts,
        history: History,
    ) -> Result<Self> {
        let owner = find_owner(&profile, owner, &facts, &history)?;
        profile.owner =
            Some(owner.name.parse().map_err(|error| anyhow!("the owner's name: {error}"))?);
        let mut pool = ids::Pool::new(&facts, &history, &owner);
        let mut agents = Vec::new();
        for (name, settings) in &profile.agents {
            let managed = pool.account(name, &["agents", name])?;
            agents.push(Agent { name: name.clone(), settings: settings.clone(), managed });
        }
        let push = profile
            .push
            .as_ref()
            .map(|push| pool.account(&push.user, &["push", "user"]))
            .transpose()?;
        let program = super::install::program_path(&facts);
        let directory_people = facts.accounts.directory_people();
        let mut cx = Self {
            directory_people,
            profile,
            source,
            facts,
            history,
            owner,
            agents,
            push,
            program,
            named_files: Vec::new(),
        };
        paths::settle(&mut cx)?;
        for agent in &mut cx.agents {
            agent.settings = cx.profile.agents[&agent.name].clone();
        }
        Ok(cx)
    }

    pub fn agent(&self, name: &str) -> Option<&Agent> {
        self.agents.iter().find(|agent| *agent.name == *name)
    }

    /// The agents, then the push user.
    pub fn managed(&self) -> impl Iterator<Item = &Managed> {
        self.agents.iter().map(|agent| &agent.managed).chain(&self.push)
    }

    /// Everyone whose home is closed to agents: root, the owner and every other person.
    pub fn people(&self) -> impl Iterator<Item = &Account> {
        let accounts = &self.facts.accounts;
        let others = accounts
            .user("root")
            .into_iter()
            .chain(accounts.people())
            .chain(&self.directory_people)
            .filter(|it| {
                let ours = self.managed().any(|managed| managed.name == it.name)
                    || self.history.manages(&it.name);
                !ours && it.name != self.owner.name
            });
        std::iter::once(&self.owner).chain(others)
    }

    /// The people whose homes are closed. A "home" such as / or /var/www that the account does not
    /// own, or that a package laid out under /var/lib, is not theirs to close.
    pub fn homes(&self) -> impl Iterator<Item = &Account> {
        self.people().filter(|person| {
            let Ok(home) = person.home.metadata() else { return false };
            let own_folder = home.uid() == person.uid
                && (person.uid == self.owner.uid || !paths::is_system(&person.home));
            let in_home = person.home.starts_with("/home") && person.home != Path::new("/home");
            home.is_dir() && person.home.parent().is_some() && (own_folder || in_home)
        })
    }

    /// The text of a rules or lessons file that the profile names, without a BOM or CRs.
    pub fn text_of(&self, file: &FilePath) -> &str {
        let named = self.named_files.iter().find(|it| it.installed == **file);
        named.and_then(|it| it.text.as_deref()).expect("it is a text file that the profile names")
    }
}

fn find_owner(
    profile: &Profile,
    chosen: Option<&str>,
    facts: &Facts,
    history: &History,
) -> Result<Account> {
    let is_ours = |name: &str| {
        let pushes = profile.push.as_ref().is_some_and(|push| *push.user == *name);
        pushes || history.manages(name) || profile.agents.keys().any(|agent| **agent == *name)
    };
    let people: Vec<_> = facts.accounts.people().filter(|it| !is_ours(&it.name)).collect();
    let name =
        match (profile.owner.as_deref().or(chosen).or(facts.sudo_user.as_deref()), &people[..]) {
            (Some(name), _) => name.to_owned(),
            (None, [only]) => only.name.clone(),
            // A second person's arrival must not hand the machine to root.
            (None, _) => profile::installed()
                .ok()
                .and_then(|it| it.owner)
                .map_or("root".into(), |it| it.to_string()),
        };
    if history.manages(&name) {
        return Err(Problem::at(
            &["owner"],
            format!("{name} is an agent's account\nname a person as the owner"),
        )
        .into());
    }
    Account::named(&name)?.ok_or_else(|| {
        let hint = did_you_mean(&name, people.iter().map(|it| &*it.name).chain(["root"]));
        Problem::at(&["owner"], format!("this machine has no account named {name}\n{hint}")).into()
    })
}
