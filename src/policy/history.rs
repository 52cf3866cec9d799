//! What earlier applies wrote, as far as policies need to know.

use std::collections::{BTreeMap, BTreeSet};

use crate::host::accounts::Accounts;
use crate::resource::Resource;

pub struct History {
    /// The ids of the resources that are ours now.
    pub ours: BTreeSet<String>,
    /// Including those since taken away.
    pub ever: BTreeSet<String>,
    uids: BTreeMap<String, u32>,
}

impl History {
    pub fn new<'a>(
        ours: impl Iterator<Item = &'a Resource>,
        ever: BTreeSet<String>,
        accounts: &Accounts,
    ) -> Self {
        let mut history = Self { ours: BTreeSet::new(), ever, uids: BTreeMap::new() };
        for resource in ours {
            history.ours.insert(resource.id());
            let (name, uid) = match resource {
                Resource::User(user) => (&user.name, user.uid),
                Resource::Admission(admission) => (&admission.name, admission.uid()),
                _ => continue,
            };
            // The name may since have been given to somebody else.
            if accounts.user(name).is_none_or(|account| account.uid == uid) {
                history.uids.insert(name.clone(), uid);
            }
        }
        history
    }

    /// The uid under which an earlier apply made or took in this account.
    pub fn uid_of(&self, name: &str) -> Option<u32> {
        self.uids.get(name).copied()
    }

    pub fn manages(&self, name: &str) -> bool {
        self.uids.contains_key(name)
    }
}
