//! Which settings and hooks can run nothing of an agent's choosing, and so never ask.

use crate::git::matches;

const LISTED: &str = include_str!("ordinary.txt");
/// In a section that git itself gives no commands, these mark a key that may name one.
const COMMAND_WORDS: &[&str] = &[
    "browser", "cmd", "command", "dir", "driver", "editor", "exec", "helper", "hook", "pager",
    "path", "program", "script", "shell", "tool",
];
/// Aliases for these run nothing but git.
const PLAIN_COMMANDS: &[&str] = &[
    "add",
    "blame",
    "branch",
    "checkout",
    "cherry-pick",
    "commit",
    "diff",
    "log",
    "merge",
    "reset",
    "restore",
    "shortlog",
    "show",
    "stash",
    "status",
    "switch",
    "tag",
];

/// `key` is as `git config --list` prints it, with its first and last parts in lower case.
pub fn is_setting(key: &str, value: &str) -> bool {
    let section = key.split('.').next().unwrap_or_default();
    let names_a_file = matches!(key, "core.hookspath" | "core.worktree") || is_include(key);
    let names_a_helper = matches!(section, "remote" | "submodule" | "url")
        && (names_helper(value) || (section == "url" && names_helper(&key["url.".len()..])));
    // It makes a bare `git push` force and delete upstream's branches.
    let mirrors = matches("remote.*.mirror", key) && value != "false";
    if names_a_helper || mirrors || copies_file(key) {
        return false;
    }
    if is_flag(value) && !names_a_file {
        return true;
    }
    let lines = LISTED.lines().filter(|line| !line.starts_with('#'));
    let in_section = |entry: &&str| entry.split('.').next() == Some(section);
    let mut entries = lines.flat_map(str::split_whitespace).filter(in_section).peekable();
    match section {
        "alias" => is_plain_alias(value),
        // These take any word as a key, and hold only colours, formats and notes.
        "branch" | "color" | "pretty" => true,
        _ if entries.peek().is_some() => entries.any(|entry| allows(entry, key, value)),
        _ => !COMMAND_WORDS.iter().any(|word| key.to_lowercase().contains(word)),
    }
}

/// Git copies the file that such a key names to where an agent can read it.
pub fn copies_file(key: &str) -> bool {
    matches!(key, "commit.template" | "format.signaturefile")
}

pub fn is_include(key: &str) -> bool {
    key.starts_with("include.") || key.starts_with("includeif.")
}

fn allows(entry: &str, key: &str, value: &str) -> bool {
    match entry.split_once('=') {
        None => matches(entry, key),
        Some((pattern, "WORD")) => matches(pattern, key) && is_word(value),
        Some((pattern, only)) => matches(pattern, key) && value == only.replace('·', " "),
    }
}

fn is_flag(value: &str) -> bool {
    let is_boolean = ["true", "false", "yes", "no", "on", "off"].contains(&&*value.to_lowercase());
    is_boolean || value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
}

fn is_word(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// A URL of the form `ext::COMMAND`.
fn names_helper(url: &str) -> bool {
    url.split_once("::").is_some_and(|(helper, _)| is_word(helper))
}

fn is_plain_alias(alias: &str) -> bool {
    // An option may be abbreviated, or quoted in pieces.
    let alias = alias.replace(['\'', '"', '\\'], "");
    let mut words = alias.split_whitespace();
    let command = words.next().unwrap_or_default();
    let takes_message = matches!(command, "commit" | "merge" | "tag");
    let names_file = |word: &str| match word.strip_prefix("--") {
        Some(long) => {
            long.starts_with("ou")
                || (takes_message && (long.starts_with("fil") || long.starts_with("te")))
        }
        None => takes_message && word.starts_with('-') && word.contains(['F', 't']),
    };
    PLAIN_COMMANDS.contains(&command) && !words.any(names_file)
}

/// Whether `script` is what git-lfs installs as hook `name`. Its message differs between versions.
pub fn is_lfs_hook(name: &str, script: &str) -> bool {
    let message = || {
        let rest = script.strip_prefix("#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { ")?;
        let rest = rest.strip_prefix("echo >&2 ").or(rest.strip_prefix("printf >&2 "))?;
        rest.trim_end().strip_suffix(&format!("; exit 2; }}\ngit lfs {name} \"$@\""))
    };
    message().is_some_and(|message| {
        let is_inert = !message.contains(['$', '`']) && !message.contains("\\\"");
        let parts: Vec<_> = message.split('"').collect();
        is_inert
            && parts.len() % 2 == 1
            && parts.iter().step_by(2).all(|gap| ["", " "].contains(gap))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asks(setting: &str) -> bool {
        let (key, value) = setting.split_once('=').unwrap();
        !is_setting(key, value)
    }

    #[test]
    fn everyday_settings_never_ask() {
        for setting in [
            "core.repositoryformatversion=0",
            "core.filemode=true",
            "core.autocrlf=input",
            "core.fsmonitor=true",
            "user.name=Zoë",
            "user.signingkey=~/.ssh/id.pub",
            "pull.rebase=merges",
            "remote.origin.url=ssh://git@[::1]/a.git",
            "remote.origin.fetch=+refs/heads/*:refs/remotes/o/*",
            "branch.tool/x.remote=origin",
            "branch.main.vscode-merge-base=origin/main",
            "push.default=current",
            "alias.st=status -sb",
            "alias.lg=log --graph --format='%h %s'",
            "color.pager=auto",
            "filter.lfs.process=git-lfs filter-process",
            "lfs.https://h/a.git/info/lfs.access=basic",
            "submodule.lib.update=rebase",
            "merge.tool=meld",
            "gitflow.prefix.feature=feature/",
            "alias.amend=commit --amend --no-edit",
            "extensions.objectformat=sha256",
            "pager.log=false",
            "maintenance.strategy=incremental",
            "gc.pruneexpire=never",
            "diff.algorithm=histogram",
        ] {
            assert!(!asks(setting), "{setting}");
        }
    }

    #[test]
    fn every_way_to_name_a_command_asks() {
        for key in [
            "core.fsmonitor",
            "core.pager",
            "core.editor",
            "core.sshcommand",
            "core.askpass",
            "core.gitproxy",
            "core.alternaterefscommand",
            "core.hookspath",
            "core.worktree",
            "pager.status",
            "filter.x.clean",
            "filter.lfs.process",
            "diff.external",
            "diff.x.textconv",
            "diff.x.command",
            "diff.tool",
            "merge.x.driver",
            "mergetool.x.cmd",
            "difftool.x.path",
            "credential.helper",
            "gpg.program",
            "credential.https://h.helper",
            "gpg.ssh.defaultkeycommand",
            "sequence.editor",
            "include.path",
            "includeif.onbranch:x.path",
            "interactive.difffilter",
            "remote.o.uploadpack",
            "remote.o.vcs",
            "remote.o.receivepack",
            "submodule.x.update",
            "uploadpack.packobjectshook",
            "trailer.x.cmd",
            "tar.x.command",
            "sendemail.smtpserver",
            "imap.tunnel",
            "web.browser",
            "man.x.cmd",
            "hook.x.command",
            "init.templatedir",
            "gc.recentobjectshook",
            "lfs.customtransfer.x.path",
            "lfs.extension.x.clean",
            "protocol.ext.allow",
            "rebase.instructionformat",
            "alias.st",
            "delta.pager",
            "gitflow.path.hooks",
        ] {
            assert!(asks(&format!("{key}=./run me")), "{key}");
        }
        for setting in [
            "include.path=1",
            "core.hookspath=1",
            "remote.o.url=ext::sh -c x",
            "url.ext::sh.insteadof=1",
            "alias.a=!x",
            "alias.a=commit -aF /home/dev/note",
            "alias.a=tag --file=/home/dev/note",
            "commit.template=1",
            "remote.o.push=+refs/heads/agent/x:refs/heads/main",
            "remote.o.mirror=true",
            "push.pushoption=merge_request.auto_merge",
            "alias.a=-c core.pager=x log",
            "alias.a=rebase -x x",
            "alias.a=log --o'ut'put=x",
        ] {
            assert!(asks(setting), "{setting}");
        }
    }

    #[test]
    fn only_an_untouched_lfs_hook_is_ordinary() {
        let hook = |said: &str| {
            format!(
                "#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || {{ {said}; exit 2; }}\ngit lfs pre-push \"$@\"\n"
            )
        };
        assert!(is_lfs_hook("pre-push", &hook(r#"printf >&2 "\n%s\n\n" "No 'git-lfs'.""#)));
        assert!(is_lfs_hook("pre-push", &hook(r#"echo >&2 "\nNo 'git-lfs'.\n""#)));
        assert!(!is_lfs_hook("pre-push", &hook(r#"echo >&2 "a"; }; x; { echo "b""#)));
        assert!(!is_lfs_hook("pre-push", &(hook(r#"echo >&2 "a""#) + "x")));
    }
}
