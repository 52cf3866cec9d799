//! Telling the tools that an agent runs itself from those that the server would run for it.

use std::borrow::Cow;

use super::json::{Child, edit, enter, member_is};
use crate::gateway::reply::Stop;

/// Tools that the agent's side runs. Anthropic adds a date to its names.
const CLIENT_TOOLS: &[&str] = &[
    "function",
    "custom",
    "namespace",
    "local_shell",
    "apply_patch",
    "bash",
    "text_editor",
    "memory",
    "computer",
    "computer_use_preview",
];

/// A list of tools, less those that the server would run. An unknown type is one of those.
pub fn client_tools(list: &str, depth: usize) -> Result<Cow<'_, str>, Stop> {
    edit(list, &enter(list, depth)?, |tool| {
        let members = enter(tool.value, depth + 1)?;
        if tool.name().is_some() || !is_client_tool(&members)? {
            return Ok(None);
        }
        edit(tool.value, &members, |member| match member.is_named("tools") {
            true => client_tools(member.value, depth + 2).map(Some),
            false => Ok(Some(member.value.into())),
        })
        .map(Some)
    })
}

fn is_client_tool(members: &[Child]) -> Result<bool, Stop> {
    let has = |name| members.iter().any(|member| member.is_named(name) && member.value != "null");
    if !has("type") {
        // Anthropic's and Ollama's own tools need no type; Gemini's search has none either.
        return Ok(has("name") || has("function"));
    }
    if member_is(members, "type", |kind| kind == "tool_search") {
        return Ok(member_is(members, "execution", |side| side == "client"));
    }
    if member_is(members, "type", |kind| kind == "shell") {
        let mut local = true;
        for environment in members.iter().filter(|member| member.is_named("environment")) {
            local &= member_is(&enter(environment.value, 1)?, "type", |kind| kind == "local");
        }
        return Ok(local);
    }
    Ok(member_is(members, "type", |kind| {
        let undated = kind.trim_end_matches(|c: char| c.is_ascii_digit());
        CLIENT_TOOLS.contains(&undated.strip_suffix('_').unwrap_or(kind))
    }))
}

/// Whether `choice` still makes sense once only `tools` are left.
pub fn can_choose(choice: &str, tools: &str) -> Result<bool, Stop> {
    let members = enter(choice, 1)?;
    if member_is(&members, "type", |kind| kind == "tool") {
        let tools = enter(tools, 1)?.into_iter().map(|tool| enter(tool.value, 2));
        let tools = tools.collect::<Result<Vec<_>, _>>()?;
        let is_left = |name: &str| tools.iter().any(|it| member_is(it, "name", |own| own == name));
        return Ok(member_is(&members, "name", is_left));
    }
    let modes = ["auto", "any", "none", "allowed_tools"];
    Ok(members.is_empty()
        || member_is(&members, "type", |kind| modes.contains(&kind))
        || is_client_tool(&members)?)
}
