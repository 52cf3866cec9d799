//! A group in /etc/group. Who is in it belongs to each user's state.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Description, Kind, Step, Transition};
use crate::host::accounts::Accounts;
use crate::host::command::{Run, command};
use crate::host::facts::Facts;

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
        // userdel takes a user's own group with it, so the plan's "before" may be out of date.
        let found = Accounts::read()?.group(&self.name).map(|group| group.gid);
        let mut tool = command(match (found, &change.after) {
            (None, None) => return Ok(()),
            (Some(gid), Some(after)) if gid == after.gid => return Ok(()),
            (None, Some(_)) => "groupadd",
            (Some(_), Some(_)) => "groupmod",
            (Some(_), None) => "groupdel",
        });
        tool.args(change.after.iter().map(|after| format!("--gid={}", after.gid)));
        tool.arg(&self.name).run().map(drop)
    }

    fn describe(&self, state: &GroupState) -> Description {
        Description::summary(format!("gid {}", state.gid))
    }
}
