//! A group in /etc/group. Who is in it belongs to each user's state.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Description, Kind, Step, Transition};
use crate::host::accounts::Accounts;
use crate::host::command::{Run, command};
use crate::host::facts::Facts;
use crate::host::shadow;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupState {
    pub gid: u32,
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "group:{}", self.name)
    }
}

impl Kind for Group {
    type State = GroupState;

    fn read(&self, facts: &Facts) -> Result<Option<GroupState>> {
        Ok(facts.accounts.group(&self.name).map(|group| GroupState { gid: group.gid }))
    }

    fn write(&self, change: &Transition<GroupState>, _: &mut Step) -> Result<()> {
        let run = |tool: &str, gid: Option<u32>| {
            command(tool)
                .args(gid.map(|gid| format!("--gid={gid}")))
                .arg(&self.name)
                .run()
                .map(drop)
        };
        let wanted = change.after.as_ref().map(|after| after.gid);
        shadow::editing(|| {
            // userdel takes a user's own group with it, so the plan's "before" may be out of date.
            let mut found = Accounts::read()?.group(&self.name).map(|group| group.gid);
            // A tool that was killed may have written one of the two files.
            if shadow::gshadow_lists(&self.name)? == Some(found.is_none()) {
                found.map_or_else(|| run("groupadd", None), |_| Ok(()))?;
                run("groupdel", None)?;
                found = None;
            }
            match (found, wanted) {
                _ if found == wanted => Ok(()),
                (None, _) => run("groupadd", wanted),
                (_, None) => run("groupdel", None),
                _ => run("groupmod", wanted),
            }
        })
    }

    fn describe(&self, state: &GroupState) -> Description {
        Description::summary(format!("gid {}", state.gid))
    }
}
