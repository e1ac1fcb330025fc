//! Names, checked once where they enter. None holds a control character, so a zero byte can end one in a key.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::{Code, Error, text::shorten};

/// No setting can allow longer names than this.
pub const LONGEST_NAME: usize = 1024;

/// Every name of every record passes here, and most are ASCII.
pub fn has_control(text: &str) -> bool {
    let may_have = text.bytes().fold(false, |found, byte| found | !(b' '..=b'~').contains(&byte));
    may_have && text.contains(char::is_control)
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $noun:literal, $rule:literal, $allows:expr) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "CompactString")]
        pub struct $name(CompactString);

        impl TryFrom<CompactString> for $name {
            type Error = Error;

            fn try_from(text: CompactString) -> Result<Self, Error> {
                let allows: fn(&str) -> bool = $allows;
                let fault = match text.len() {
                    0 => "it must not be empty",
                    length if length > LONGEST_NAME => "it is too long",
                    _ if has_control(&text) => "it must not hold control characters",
                    _ if !allows(&text) => $rule,
                    _ => return Ok(Self(text)),
                };
                Err(Code::BadRequest.because(format!("{:?} is not a valid {}: {fault}", shorten(&text, 80), $noun)))
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                CompactString::new(text).try_into()
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

name!(
    /// Identifies a unit within its tenant.
    Tid, "TID", "", |_| true
);
name!(
    /// Who submitted a unit or acted on it.
    Principal, "principal", "it must be at most 128 bytes long", |text| text.len() <= 128
);
name!(QueueName, "queue name", "it must not hold `*` or `/`", |text| !text.contains(['*', '/']));
name!(TableName, "table name", "", |_| true);
name!(
    /// A whole name, or the start of one followed by `*`.
    Pattern, "pattern", "`*` may stand only at its end, and `/` nowhere",
    |text| !text.strip_suffix('*').unwrap_or(text).contains(['*', '/'])
);
name!(
    /// The name of a module, destination, tenant or system.
    Name, "name", "use up to 128 letters, digits, `-` and `_`",
    |text| text.len() <= 128 && text.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'))
);

impl Tid {
    pub fn from_uuid(uuid: uuid::Uuid) -> Self {
        Self(CompactString::new(uuid.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer())))
    }
}

impl Principal {
    pub const ADMIN: Self = Self(CompactString::const_new("admin"));
    pub const OWNER: Self = Self(CompactString::const_new("owner"));
    /// The sender of alerts.
    pub const SYSTEM: Self = Self(CompactString::const_new("tidegate"));
}

impl QueueName {
    pub const ALERTS: Self = Self(CompactString::const_new("tidegate.alerts"));
}

impl Name {
    pub const DEFAULT_TENANT: Self = Self(CompactString::const_new("default"));
    pub const DEFAULT_SYSTEM: Self = Self(CompactString::const_new("tidegate"));
}

impl Pattern {
    pub const ALL: Self = Self(CompactString::const_new("*"));

    /// What every matching name starts with.
    pub fn stem(&self) -> &str {
        self.strip_suffix('*').unwrap_or(self)
    }

    pub fn is_exact(&self) -> bool {
        !self.ends_with('*')
    }

    pub fn matches(&self, name: &str) -> bool {
        if self.is_exact() { name == &**self } else { name.starts_with(self.stem()) }
    }
}

impl From<QueueName> for Pattern {
    fn from(queue: QueueName) -> Self {
        Self(queue.0)
    }
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| !matches!(c, '-' | '_')).map(|c| c.to_ascii_lowercase())
}

/// Whether two names differ only in letter case and separators.
pub fn same_letters(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

/// Which of `names` is meant by `given`. Where `ab-c` and `a-bc` both exist, the separators decide.
pub fn find_name<'a>(names: impl Iterator<Item = &'a str> + Clone, given: &str) -> Option<usize> {
    let fold = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    let same_words = |name: &str| name.len() == given.len() && name.bytes().map(fold).eq(given.bytes().map(fold));
    names.clone().position(same_words).or_else(|| {
        let mut alike = names.enumerate().filter(|(_, name)| same_letters(name, given));
        alike.next().filter(|_| alike.next().is_none()).map(|(index, _)| index)
    })
}

/// How a WIT name is written in JSON.
pub fn snake_case(name: &str) -> CompactString {
    name.chars().map(|c| if c == '-' { '_' } else { c.to_ascii_lowercase() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_whatever_their_case_and_separator() {
        for given in ["carrier-id", "carrier_id", "carrierId", "CARRIER_ID"] {
            assert_eq!(find_name(["name", "carrier-id"].into_iter(), given), Some(1), "{given}");
        }
    }

    #[test]
    fn separators_decide_between_names_with_the_same_letters() {
        let names = ["ab-c", "a-bc"];
        assert_eq!(find_name(names.into_iter(), "A_BC"), Some(1));
        assert_eq!(find_name(names.into_iter(), "abc"), None);
    }

    #[test]
    fn a_star_ends_a_pattern_and_is_no_part_of_a_queue_name() {
        assert!("ORDER_*".parse::<Pattern>().unwrap().matches("ORDER_1"));
        assert!(!"ORDER_".parse::<Pattern>().unwrap().matches("ORDER_1"));
        assert!("A*B".parse::<Pattern>().is_err());
        assert!("A*".parse::<QueueName>().is_err());
    }
}
