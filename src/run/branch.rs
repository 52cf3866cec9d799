//! Names for topic branches that the push gate will accept.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::git::may_push_branch;
use crate::profile::{Profile, Push};

/// Never a topic branch, even where the profile lets an agent push it.
const TRUNKS: [&str; 4] = ["main", "master", "trunk", "develop"];

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Branches {
    /// The entry of `push.branches` that names are made from.
    pattern: String,
    /// What stands in for its `*`.
    topic: String,
}

impl Branches {
    pub fn new(profile: &Profile, task: &str, id: &str) -> Result<Self> {
        let lower = task.to_lowercase();
        let words = lower.split(|letter: char| !letter.is_ascii_alphanumeric());
        let words = words.filter(|word| (1..=12).contains(&word.len())).take(4);
        Ok(Self {
            pattern: pattern(profile)?,
            topic: words.chain([id]).collect::<Vec<_>>().join("-"),
        })
    }

    pub fn new_name(&self) -> String {
        self.pattern.replacen('*', &self.topic, 1).replace('*', "x")
    }

    /// For a run that ends on some other branch, whose changes may not apply to its own.
    pub fn for_leftovers(&self) -> Self {
        Self { pattern: self.pattern.clone(), topic: format!("{}-leftovers", self.topic) }
    }

    /// Whether work may go on in this branch. Under a bare `*`, only in the run's own.
    pub fn is_topic(&self, branch: &str) -> bool {
        let is_own =
            branch == self.new_name() || self.topic.strip_suffix("-leftovers") == Some(branch);
        let fits = may_push_branch(&[&self.pattern], branch);
        is_own || fits && self.pattern != "*" && !TRUNKS.contains(&branch)
    }
}

/// The entry of `push.branches` that topic branches are named after.
pub fn pattern(profile: &Profile) -> Result<String> {
    let listed = profile.push.as_ref().map(|push| &push.branches).filter(|it| !it.is_empty());
    let patterns = listed.cloned().unwrap_or_else(|| Push::default().branches);
    let usable = patterns.iter().filter(|pattern| !TRUNKS.contains(&pattern.as_str()));
    let chosen = usable.min_by_key(|pattern| !pattern.contains('*'));
    let chosen =
        chosen.context("push.branches allows no topic branch\nadd one, such as \"agent/*\"")?;
    Ok(chosen.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn branches(patterns: &str, task: &str) -> Result<Branches> {
        let profile = format!("version: 1\npush: {{ branches: {patterns} }}");
        Branches::new(&serde_saphyr::from_str(&profile).unwrap(), task, "7")
    }

    #[test]
    fn names_come_from_the_task_and_fit_the_gate() {
        for (patterns, task, name) in [
            ("['agent/*']", "Add tests, for the $(parser) today", "agent/add-tests-for-the-7"),
            ("[main, fixed, 'ai/*/wip']", "\u{6d4b}\u{8bd5}", "ai/7/wip"),
            ("[main, fixed]", "anything", "fixed"),
            ("['*']", "--force", "force-7"),
        ] {
            assert_eq!(branches(patterns, task).unwrap().new_name(), name);
        }
        assert!(branches("[main]", "anything").is_err());
    }

    #[test]
    fn a_shared_branch_is_never_a_topic() {
        assert!(branches("['agent/*']", "x").unwrap().is_topic("agent/earlier"));
        assert!(!branches("['m*']", "x").unwrap().is_topic("main"));
        let anything = branches("['*']", "x").unwrap().for_leftovers();
        assert!(anything.is_topic("x-7") && !anything.is_topic("release"));
    }
}
