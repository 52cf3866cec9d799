//! Telling the tools that an agent runs itself from those that the server would run for it.

use std::borrow::Cow;

use super::json::Node;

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
pub fn client_tools<'a>(list: &Node<'a>) -> Cow<'a, str> {
    // A namespace holds a list of its own.
    let screened = |tool: &Node<'a>| {
        let members = tool.children.iter().map(|member| match member.name().as_deref() {
            Some("tools") => Some(client_tools(member)),
            _ => Some(member.text.into()),
        });
        tool.with_children(members.collect())
    };
    let is_kept = |tool: &Node| tool.name().is_none() && is_client_tool(tool);
    list.with_children(list.children.iter().map(|it| is_kept(it).then(|| screened(it))).collect())
}

/// Whether `choice` still makes sense when only `tools` are left.
pub fn can_choose(choice: &Node, tools: &[&Node]) -> bool {
    if choice.member_is("type", |kind| kind == "tool") {
        let is_left = |name: &str| tools.iter().any(|tool| tool.member_is("name", |it| it == name));
        return choice.member_is("name", is_left);
    }
    let modes = ["auto", "any", "none", "allowed_tools"];
    choice.children.is_empty()
        || choice.member_is("type", |kind| modes.contains(&kind))
        || is_client_tool(choice)
}

pub fn is_client_tool(tool: &Node) -> bool {
    let has = |name| tool.members(name).any(|member| member.text != "null");
    let is = |kind: &str| tool.member_is("type", |own| own == kind);
    if !has("type") {
        // Anthropic's and Ollama's own tools need no type. Gemini's search has no name either.
        has("name") || has("function")
    } else if is("tool_search") {
        tool.member_is("execution", |side| side == "client")
    } else if is("shell") {
        tool.members("environment").all(|place| place.member_is("type", |kind| kind == "local"))
    } else {
        tool.member_is("type", |kind| {
            let undated = kind.trim_end_matches(|c: char| c.is_ascii_digit());
            CLIENT_TOOLS.contains(&undated.strip_suffix('_').unwrap_or(kind))
        })
    }
}
