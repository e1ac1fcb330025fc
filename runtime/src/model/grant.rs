//! The hosts that a tenant may reach. A grant by name covers public addresses only, since whoever controls the
//! name could point it at this machine or its network; those need a grant by address.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{Code, Error};

/// Written `HOST[:PORT] [METHOD,…]`, where a host is a name, `*.name`, `*`, an address or a network.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Grant {
    text: String,
    host: Host,
    port: Option<u16>,
    /// For guests, beyond GET and HEAD.
    methods: Vec<String>,
}

#[derive(Clone, Debug)]
enum Host {
    Name(String),
    /// `.example.com`, or nothing for `*`.
    Suffix(String),
    Network(IpNet),
}

impl Grant {
    /// A destination has no `method`: any grant of its host covers it.
    pub fn covers(&self, name: &str, address: SocketAddr, method: Option<&str>) -> bool {
        let ip = address.ip().to_canonical();
        self.may_cover(name, address.port(), method)
            && match &self.host {
                Host::Network(network) => network.contains(&ip),
                Host::Name(_) | Host::Suffix(_) => is_public(ip),
            }
    }

    /// Whether `name` is worth looking up. Asking for any other could carry data out through DNS.
    pub fn may_cover(&self, name: &str, port: u16, method: Option<&str>) -> bool {
        let allows = |method: &str| {
            matches!(method, "GET" | "HEAD") || self.methods.iter().any(|own| own == method || own == "*")
        };
        let name = name.trim_end_matches('.').to_ascii_lowercase();
        self.port.is_none_or(|own| own == port)
            && method.is_none_or(allows)
            && match &self.host {
                Host::Name(own) => *own == name,
                Host::Suffix(suffix) => name.ends_with(suffix),
                Host::Network(network) => {
                    name == "localhost" || name.parse::<IpAddr>().is_ok_and(|ip| network.contains(&ip.to_canonical()))
                }
            }
    }

    /// Whether the grant is of a network that holds `address`.
    pub fn holds(&self, address: SocketAddr) -> bool {
        self.port.is_none_or(|own| own == address.port())
            && matches!(&self.host, Host::Network(network) if network.contains(&address.ip().to_canonical()))
    }
}

/// Whether `grants` let a tenant connect to `address`, which `name` resolved to.
pub fn permit(grants: &[Grant], name: &str, address: SocketAddr, method: Option<&str>) -> bool {
    let named =
        |grant: &Grant| !matches!(grant.host, Host::Network(_)) && grant.may_cover(name, address.port(), method);
    grants.iter().any(|grant| grant.covers(name, address, method))
        || (grants.iter().any(named) && grants.iter().any(|grant| grant.holds(address)))
}

fn is_public(ip: IpAddr) -> bool {
    let special = [
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",
        "127.0.0.0/8",
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "224.0.0.0/3",
        "2001::/23",
        "2002::/16",
    ];
    let within = |network: &str| network.parse::<IpNet>().is_ok_and(|network| network.contains(&ip));
    (ip.is_ipv4() || within("2000::/3")) && !special.into_iter().any(within)
}

impl TryFrom<String> for Grant {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        let malformed = || {
            Code::BadRequest.because(format!(
                "{text:?} is not a grant such as \"api.example.com\", \"*.example.com:443 POST,PUT\" or \"10.1.0.0/16\""
            ))
        };
        let network = |host: &str| {
            let host = host.trim_matches(['[', ']']);
            host.parse::<IpNet>().ok().or_else(|| host.parse::<IpAddr>().ok().map(IpNet::from))
        };
        let (place, methods) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        let (host, port) = match place.rsplit_once(':') {
            Some((host, port)) if network(place).is_none() => (host, Some(port.parse().map_err(|_| malformed())?)),
            _ => (place, None),
        };
        let is_name =
            |name: &str| !name.is_empty() && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-._".contains(&c));
        let host = match (network(host), host.strip_prefix('*')) {
            (Some(network), _) => Host::Network(network),
            (_, Some(suffix)) if suffix.is_empty() || suffix.strip_prefix('.').is_some_and(is_name) => {
                Host::Suffix(suffix.to_ascii_lowercase())
            }
            _ if is_name(host) => Host::Name(host.to_ascii_lowercase()),
            _ => return Err(malformed()),
        };
        let methods: Vec<_> =
            methods.split([',', ' ']).filter(|word| !word.is_empty()).map(str::to_ascii_uppercase).collect();
        if methods.iter().any(|method| method != "*" && !method.bytes().all(|c| c.is_ascii_alphabetic())) {
            return Err(malformed());
        }
        Ok(Self { text, host, port, methods })
    }
}

impl From<Grant> for String {
    fn from(grant: Grant) -> Self {
        grant.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grants_are_judged_by_name_address_port_and_method() {
        for (grants, name, address, method, expected) in [
            (&["api.example.com"][..], "API.example.com", "203.0.113.9:443", Some("GET"), true),
            (&["api.example.com"], "api.example.com", "203.0.113.9:443", Some("POST"), false),
            (&["api.example.com post"], "api.example.com", "203.0.113.9:443", Some("POST"), true),
            (&["api.example.com"], "api.example.com", "203.0.113.9:443", None, true),
            (&["api.example.com:443"], "api.example.com", "203.0.113.9:22", None, false),
            (&["*.example.com"], "a.b.example.com", "203.0.113.9:443", None, true),
            (&["*.example.com"], "badexample.com", "203.0.113.9:443", None, false),
            (&["api.example.com"], "api.example.com", "127.0.0.1:443", None, false),
            (&["*"], "api.example.com", "[::ffff:10.0.0.1]:443", None, false),
            (&["*"], "api.example.com", "[fd00::1]:443", None, false),
            (&["*"], "169.254.0.7", "169.254.0.7:80", None, false),
            (&["erp.example.com", "10.1.0.0/16"], "erp.example.com", "10.1.2.3:443", None, true),
            (&["10.1.0.0/16"], "erp.example.com", "10.1.2.3:443", None, false),
            (&["127.0.0.1:8080"], "localhost", "127.0.0.1:8080", None, true),
            (&["[::1]:8080 *"], "::1", "[::1]:8080", Some("DELETE"), true),
            (&[], "api.example.com", "203.0.113.9:443", Some("GET"), false),
        ] {
            let parsed: Vec<Grant> = grants.iter().map(|text| text.to_string().try_into().unwrap()).collect();
            assert_eq!(
                permit(&parsed, name, address.parse().unwrap(), method),
                expected,
                "{grants:?} {name} {address}"
            );
        }
    }

    #[test]
    fn a_url_is_no_grant() {
        for text in ["https://example.com", "example.com/path", "", "a*.example.com", "example.com:http"] {
            assert!(Grant::try_from(text.to_string()).is_err(), "{text}");
        }
    }
}
