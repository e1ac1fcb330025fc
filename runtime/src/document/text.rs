//! Turns a document's bytes into text and back. Nothing is ever replaced: what an encoding cannot carry is an error.

use std::borrow::Cow;
use std::ops::Range;

use encoding_rs::{DecoderResult, EncoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// How far into a document its XML declaration may reach.
const DECLARATION_BYTES: usize = 1024;
const CHUNK_BYTES: usize = 16 * 1024;

/// The encoding is that of the byte-order mark, else of the XML declaration, else `setting`, else UTF-8.
/// The result has no mark, and its declaration names no encoding but UTF-8.
pub fn decode<'a>(bytes: &'a [u8], setting: Option<&str>) -> Result<Cow<'a, str>, String> {
    let (encoding, mark) = match (Encoding::for_bom(bytes), declaration(bytes).and_then(|found| found.label)) {
        (Some(found), _) => found,
        // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
        (None, Some(label)) => (find(&String::from_utf8_lossy(&bytes[label]))?.output_encoding(), 0),
        (None, None) if bytes.starts_with(b"<\0?\0") => (UTF_16LE, 0),
        (None, None) if bytes.starts_with(b"\0<\0?") => (UTF_16BE, 0),
        (None, None) => (setting.map_or(Ok(UTF_8), find)?, 0),
    };
    let mut text = encoding
        .decode_without_bom_handling_and_without_replacement(&bytes[mark..])
        .ok_or_else(|| invalid_bytes(encoding, bytes, mark))?;
    if let Some(label) = declaration(text.as_bytes()).and_then(|found| found.label)
        && !text[label.clone()].eq_ignore_ascii_case("UTF-8")
    {
        text.to_mut().replace_range(label, "UTF-8");
    }
    Ok(text)
}

pub fn check_label(label: &str) -> Result<(), String> {
    find(label).map(drop)
}

/// An XML declaration is made to name the encoding, and UTF-16 gets a byte-order mark.
pub fn encode(text: &str, label: &str) -> Result<Vec<u8>, String> {
    let (encoding, label) = (find(label)?, label.trim());
    let text = declare(text, label);
    if encoding == UTF_16LE || encoding == UTF_16BE {
        let unit = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        return Ok([0xFEFF].into_iter().chain(text.encode_utf16()).flat_map(unit).collect());
    }
    let unmappable = |letter: char, at: usize| {
        format!("line {}: {letter:?} (U+{:04X}) cannot be written in {label}", line_at(&text, at), letter as u32)
    };
    // encoding_rs takes ASCII and Latin-1 for Windows-1252, whose extra characters a receiver would misread.
    if encoding == WINDOWS_1252 && !label.ends_with("1252") {
        let highest = if label.to_ascii_lowercase().contains("ascii") { '\x7f' } else { '\u{ff}' };
        if let Some((at, letter)) = text.char_indices().find(|&(_, letter)| letter > highest) {
            return Err(unmappable(letter, at));
        }
    }
    let (mut encoder, mut chunk) = (encoding.new_encoder(), vec![0; CHUNK_BYTES]);
    let (mut bytes, mut at) = (Vec::with_capacity(text.len()), 0);
    loop {
        let (outcome, read, written) = encoder.encode_from_utf8_without_replacement(&text[at..], &mut chunk, true);
        bytes.extend_from_slice(&chunk[..written]);
        at += read;
        match outcome {
            EncoderResult::InputEmpty => return Ok(bytes),
            EncoderResult::OutputFull => {}
            EncoderResult::Unmappable(letter) => return Err(unmappable(letter, at)),
        }
    }
}

/// The line, counted from 1, that holds the byte at `offset`.
pub fn line_at(text: &str, offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count() + 1
}

/// `text` without the byte-order mark and blank space before its first character.
pub fn content(text: &str) -> &str {
    text.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n'])
}

/// The start of `text`, quoted so that it is safe and short enough for a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

fn find(label: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        format!("the encoding {} is unknown: use a name such as UTF-8, windows-1252 or Shift_JIS", excerpt(label))
    })
}

fn invalid_bytes(encoding: &'static Encoding, bytes: &[u8], mut at: usize) -> String {
    let (mut decoder, mut chunk, mut line) = (encoding.new_decoder_without_bom_handling(), vec![0; CHUNK_BYTES], 1);
    loop {
        let (outcome, read, written) = decoder.decode_to_utf8_without_replacement(&bytes[at..], &mut chunk, true);
        line += memchr::memchr_iter(b'\n', &chunk[..written]).count();
        at += read;
        match outcome {
            DecoderResult::OutputFull => continue,
            DecoderResult::Malformed(bad, after) => at = at.saturating_sub(usize::from(bad) + usize::from(after)),
            DecoderResult::InputEmpty => {}
        }
        let name = encoding.name();
        return format!(
            "line {line}: the byte at offset {at} is not valid {name}; name the encoding that the text has"
        );
    }
}

/// Places in an XML declaration.
struct Declaration {
    after_version: usize,
    label: Option<Range<usize>>,
}

fn declaration(bytes: &[u8]) -> Option<Declaration> {
    let head = &bytes[..bytes.len().min(DECLARATION_BYTES)];
    let inside = head.trim_ascii_start().strip_prefix(b"<?xml")?;
    inside.first().filter(|byte| byte.is_ascii_whitespace())?;
    let head = &head[..memchr::memmem::find(head, b"?>")?];
    let value_of = |name: &[u8]| {
        let after_name = &head[memchr::memmem::find(head, name)? + name.len()..];
        let (quote, value) = after_name.trim_ascii_start().strip_prefix(b"=")?.trim_ascii_start().split_first()?;
        let start = head.len() - value.len();
        b"\"'".contains(quote).then_some(start..start + memchr::memchr(*quote, value)?)
    };
    Some(Declaration { after_version: value_of(b"version")?.end + 1, label: value_of(b"encoding") })
}

fn declare<'a>(text: &'a str, label: &str) -> Cow<'a, str> {
    let mut text = Cow::Borrowed(text);
    match declaration(text.as_bytes()) {
        Some(Declaration { label: Some(old), .. }) if !text[old.clone()].eq_ignore_ascii_case(label) => {
            text.to_mut().replace_range(old, label);
        }
        Some(Declaration { label: None, after_version }) if find(label) != Ok(UTF_8) => {
            text.to_mut().insert_str(after_version, &format!(" encoding=\"{label}\""));
        }
        _ => {}
    }
    text
}
