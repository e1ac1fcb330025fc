//! Users' text on its way in and out: reading JSON, shortening, and making it safe for a terminal.

use std::borrow::Cow;

use serde::Deserialize;

use super::{Code, Result};

/// Editors put a byte-order mark before text, and JSON parsers do not expect one.
pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// Reads a JSON document. The error gives the path of the field at fault.
pub fn from_json<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T> {
    let json = without_bom(json);
    serde_json::from_slice(json).map_err(|error| {
        // Tracking the path costs time, so it is done only once there is something to report.
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(json));
        let message = match tracked {
            Err(tracked) if error.is_data() => tracked.to_string(),
            _ if error.is_data() => error.to_string(),
            _ => format!("not valid JSON: {error}"),
        };
        Code::BadRequest.because(shorten(&message, 1000))
    })
}

/// At most `limit` bytes of `text`, and a mark if there was more.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(limit)]).into() }
}

/// Spells out the characters that could move a terminal's cursor, forge a log line or reverse text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_active) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_active(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe.into()
}

/// `1 unit`, `2 units`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// An error and its causes on one line.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes: Vec<_> = std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    causes.join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\u{1b}[2J\nü\u{202e}"), "a\\u{1b}[2J\\nü\\u{202e}");
    }

    #[test]
    fn shortening_keeps_characters_whole() {
        assert_eq!(shorten("äöü", 3), "ä…");
    }
}
