//! What the body of an inference request may ask of the server.

use std::borrow::Cow;

use super::json::{self, edit, enter, member_is, not_json};
use super::tools::{can_choose, client_tools};
use crate::gateway::reply::Stop;

/// Options that turn on the server's own tools or connections, or that unload its model.
const STRIPPED_OPTIONS: &[&str] = &[
    "web_search_options",
    "search_parameters",
    "enable_search",
    "mcp_servers",
    "plugins",
    "integrations",
    "data_sources",
    "container",
    "kv_transfer_params",
    "keep_alive",
];

/// Options that hold schemas or labels, where a URL is only text.
const INERT_OPTIONS: &[&str] = &[
    "functions",
    "response_format",
    "format",
    "json_schema",
    "guided_json",
    "structured_outputs",
    "output_config",
    "output_format",
    "text",
    "metadata",
    "client_metadata",
];

/// Keys whose strings are read by the model. Under any other key, a URL is taken for a source.
const PROSE: &[&str] = &[
    "text",
    "content",
    "prompt",
    "input",
    "output",
    "system",
    "instructions",
    "suffix",
    "stop",
    "stop_sequences",
    "thinking",
    "reasoning",
    "reasoning_content",
    "summary",
    "refusal",
    "arguments",
    "description",
    "title",
    "context",
    "command",
    "stdout",
    "stderr",
    "query",
];

/// Returns the body to send on, borrowed if nothing had to be stripped.
pub fn screen<'a>(body: &'a [u8], only_model: Option<&str>) -> Result<Cow<'a, str>, Stop> {
    let body = str::from_utf8(body).map_err(not_json)?.trim_ascii();
    if !body.starts_with('{') {
        return Err(not_json("expected an object"));
    }
    let options = enter(body, 0)?;

    let tools = options.iter().rfind(|option| option.is_named("tools"));
    let fewer_tools = match tools.map(|tools| client_tools(tools.value, 1)).transpose()? {
        Some(Cow::Owned(left)) => Some(left),
        _ => None,
    };
    let (lost_some, left) = (fewer_tools.is_some(), fewer_tools.unwrap_or_default());

    edit(body, &options, |option| {
        let name = option.name().unwrap_or_default();
        Ok(match &*name {
            // Servers reject an empty list of tools, and a choice of one that is not there.
            "tools" | "tool_choice" | "parallel_tool_calls" if left == "[]" => None,
            "tool_choice" if lost_some && !can_choose(option.value, &left)? => None,
            // Of several lists only the last was screened.
            "tools" if !tools.is_some_and(|last| std::ptr::eq(last, option)) => None,
            "tools" if lost_some => Some(left.clone().into()),
            "tools" => Some(option.value.into()),
            "model" | "models" | "fallbacks" | "name" => {
                check_models(option.value, only_model, 1)?;
                Some(option.value.into())
            }
            "prompt" if enter(option.value, 1)?.iter().any(|it| it.is_named("id")) => {
                return Err(Stop::forbidden(
                    "a stored prompt",
                    "it can bring its own model and tools",
                ));
            }
            name if STRIPPED_OPTIONS.contains(&name) => None,
            name if INERT_OPTIONS.contains(&name) => Some(option.value.into()),
            name => Some(without_sources(name, option.value, 1)?),
        })
    })
}

/// Refuses a URL that the server might fetch, anywhere in `value`, which lies under `key`.
fn without_sources<'a>(key: &str, value: &'a str, depth: usize) -> Result<Cow<'a, str>, Stop> {
    if !PROSE.contains(&key) && json::string(value).is_some_and(|text| is_source(key, &text)) {
        return Err(Stop::forbidden(
            "a URL for the model server to fetch",
            "send the content itself, as a data: URL",
        ));
    }
    let children = enter(value, depth)?;
    edit(value, &children, |child| {
        let name = child.name();
        // The arguments of an earlier tool call are the model's own words.
        let is_arguments = match name.as_deref() {
            Some("input") => member_is(&children, "type", |kind| kind.ends_with("tool_use")),
            Some("arguments") => key == "function",
            _ => false,
        };
        match name.as_deref() {
            _ if is_arguments => Ok(child.value.into()),
            Some("tools") => client_tools(child.value, depth + 1),
            name => without_sources(name.unwrap_or(key), child.value, depth + 1),
        }
        .map(Some)
    })
}

fn is_source(key: &str, text: &str) -> bool {
    // URL parsers skip leading blanks, and tabs and line breaks anywhere.
    let significant = text.chars().filter(|c| !c.is_whitespace() && !c.is_control());
    let start = significant.take(24).collect::<String>().to_ascii_lowercase();
    let (scheme, rest) = start.split_once(':').unwrap_or_default();
    let is_url = ["http", "https", "file"].contains(&scheme) || rest.starts_with("//");
    let is_url_key = key == "url" || key.ends_with("_url") || key.ends_with("_uri");
    !(start.is_empty() || scheme == "data") && (is_url || is_url_key)
}

/// Checks a model's name, or each one in a list of fallbacks.
fn check_models(value: &str, only: Option<&str>, depth: usize) -> Result<(), Stop> {
    for child in enter(value, depth)? {
        if child.name().is_none_or(|name| name == "model") {
            check_models(child.value, only, depth + 1)?;
        }
    }
    let Some(name) = json::string(value).filter(|name| !name.is_empty()) else { return Ok(()) };
    match only {
        Some(only) if untagged(&name) == untagged(only) => Ok(()),
        Some(only) => Err(Stop::forbidden(
            format!("another model than {only}"),
            "the profile's model.name allows only that one",
        )),
        None if leaves_the_server(&name) => Err(Stop::forbidden(
            "a cloud model",
            "the model server would pass the request on to another service",
        )),
        None => Ok(()),
    }
}

fn untagged(name: &str) -> &str {
    name.strip_suffix(":latest").unwrap_or(name)
}

/// Ollama's `:cloud` and `:8b-cloud`, and OpenRouter's `:online`, which searches the web.
fn leaves_the_server(name: &str) -> bool {
    let mut tags = name.split(':').skip(1).map(|tag| tag.trim().to_lowercase());
    tags.any(|tag| tag == "cloud" || tag == "online" || tag.ends_with("-cloud"))
}

#[cfg(test)]
mod tests;
