//! One entry of an agent's `allow` list.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use ipnet::IpNet;

use super::values::as_text;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Allow {
    /// `example.com`, `*.example.com` or `example.com:8443`, in lower-case ASCII.
    /// Without a port it means HTTP and HTTPS on their usual ones.
    Host { pattern: String, port: Option<u16> },
    /// `192.0.2.7:5432`, `192.0.2.0/24:8000-8100` or `[2001:db8::/32]:443`.
    Network { network: IpNet, ports: Ports },
}

/// What a name without a port opens.
pub const WEB_PORTS: [u16; 2] = [80, 443];

impl Allow {
    /// Whether this entry opens all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Host { pattern, port }, Self::Host { pattern: name, port: asked }) => {
                let by_default = port.is_none() && asked.is_some_and(|it| WEB_PORTS.contains(&it));
                (port == asked || by_default)
                    && pattern.strip_prefix('*').map_or(pattern == name, |end| name.ends_with(end))
            }
            (Self::Network { network, ports }, Self::Network { network: part, ports: asked }) => {
                network.contains(part) && ports.contains(asked.first) && ports.contains(asked.last)
            }
            _ => false,
        }
    }
}

/// A range of ports, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ports {
    pub first: u16,
    pub last: u16,
}

impl Ports {
    pub fn contains(self, port: u16) -> bool {
        (self.first..=self.last).contains(&port)
    }
}

impl FromStr for Ports {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (first.parse(), last.parse()) {
            (Ok(first @ 1..), Ok(last)) if first <= last => Ok(Self { first, last }),
            _ => Err(format!("{text:?} is not a port\nwrite 1 to 65535, or a range: 8000-8100")),
        }
    }
}

impl fmt::Display for Ports {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { first, last } = self;
        if first == last { write!(f, "{first}") } else { write!(f, "{first}-{last}") }
    }
}

fn network(text: &str) -> Option<IpNet> {
    let bare = text.replace(['[', ']'], "");
    if bare.eq_ignore_ascii_case("localhost") {
        return Some(IpAddr::from(Ipv4Addr::LOCALHOST).into());
    }
    let address = bare.parse::<IpAddr>().map(|address| address.to_canonical().into());
    address.or_else(|_| bare.parse::<IpNet>()).ok().map(|network| network.trunc())
}

fn host_pattern(text: &str) -> Option<String> {
    let (wildcard, name) = text.strip_prefix("*.").map_or(("", text), |name| ("*.", name));
    let url::Host::Domain(name) = url::Host::parse(name.trim_end_matches('.')).ok()? else {
        return None;
    };
    let label = |it: &str| {
        !it.is_empty() && it.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it))
    };
    name.split('.').all(label).then(|| format!("{wildcard}{name}"))
}

impl FromStr for Allow {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Some((_, rest)) = text.split_once("://") {
            let host = rest.split('/').next().and_then(|it| it.rsplit('@').next());
            return Err(format!("allow takes hosts, not URLs\nwrite {:?}", host.unwrap_or(rest)));
        }
        if let Some(network) = network(text).filter(|_| !text.contains("]:")) {
            let example = Self::Network { network, ports: Ports { first: 443, last: 443 } };
            return Err(format!(
                "{text:?} has no port\nwrite it like \"{example}\", or end it in :1-65535 for all"
            ));
        }
        let (place, ports) = match text.rsplit_once(':') {
            Some((place, ports)) => (place, Some(ports.parse::<Ports>()?)),
            None => (text, None),
        };
        match (network(place), host_pattern(place), ports) {
            (Some(network), _, Some(ports)) => Ok(Self::Network { network, ports }),
            (_, Some(pattern), ports) if ports.is_none_or(|it| it.first == it.last) => {
                Ok(Self::Host { pattern, port: ports.map(|it| it.first) })
            }
            _ => Err(format!(
                "{text:?} is neither a host name nor an address with a port\n\
                 write example.com, \"*.example.com\" or \"192.0.2.7:5432\""
            )),
        }
    }
}

impl fmt::Display for Allow {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host { pattern, port: None } => write!(f, "{pattern}"),
            Self::Host { pattern, port: Some(port) } => write!(f, "{pattern}:{port}"),
            Self::Network { network, ports } => {
                let single = network.prefix_len() == network.max_prefix_len();
                let place = if single { network.addr().to_string() } else { network.to_string() };
                match network {
                    IpNet::V4(_) => write!(f, "{place}:{ports}"),
                    IpNet::V6(_) => write!(f, "[{place}]:{ports}"),
                }
            }
        }
    }
}

as_text!(Allow, "string");
