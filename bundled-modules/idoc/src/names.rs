//! The spellings of a name: SAP's (`/ACME/E1_ITEM`), XML's (`_-ACME_-E1_ITEM`), JSON's (`ACME_E1_ITEM`) and WIT's
//! (`acme-e1-item`). Segments and fields go by XML's spelling inside the module.

use std::collections::BTreeSet;

use crate::idoc::SEGMENT_NAME_WIDTH;
use crate::text::excerpt;

const WIT_KEYWORDS: &str = "as async bool borrow char constructor enum error-context export f32 f64 flags float32 \
    float64 from func future import include interface list map option own package record resource result s16 s32 s64 \
    s8 static stream string tuple type u16 u32 u64 u8 use variant with world";

pub fn check(sap: &str) -> Result<(), String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'/';
    if (1..=SEGMENT_NAME_WIDTH).contains(&sap.len()) && sap.bytes().all(is_allowed) {
        return Ok(());
    }
    Err(format!("{} is not a name of 1 to {SEGMENT_NAME_WIDTH} letters, digits, _ and /", excerpt(sap)))
}

/// An XML name cannot start with a digit, so SAP writes `_--` and the digit's code in hexadecimal.
pub fn to_xml(sap: &str) -> String {
    let escape = if sap.starts_with(|first: char| first.is_ascii_digit()) { "_--3" } else { "" };
    [escape, &sap.replace('/', "_-")].concat()
}

pub fn to_sap(xml: &str) -> String {
    xml.strip_prefix("_--3").unwrap_or(xml).replace("_-", "/")
}

/// The segment types that a name in a flat file may stand for, the likeliest first. SAP names the versions of
/// `E1EDK01` `E2EDK01` or `E2EDK01005`, those of `Z1ITEM` `Z2ITEM000`, and those of `ZITEM` `ZITEM000`.
pub fn segment_types(flat: &str) -> [String; 4] {
    let as_type = |name: &str| {
        let (namespace, own) = name.split_at(name.rfind('/').map_or(0, |at| at + 1));
        match own.split_at_checked(2) {
            Some((prefix, rest)) if prefix.ends_with('2') => [namespace, &prefix[..1], "1", rest].concat(),
            _ => name.into(),
        }
    };
    let unversioned = match flat.as_bytes().last_chunk::<3>() {
        Some(version) if version.iter().all(u8::is_ascii_digit) => &flat[..flat.len() - 3],
        _ => flat,
    };
    [flat.into(), as_type(unversioned), unversioned.into(), as_type(flat)].map(|name| to_xml(&name))
}

/// What is left of a name for the server, which matches names whatever their case and separators.
pub fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| !b"_-".contains(byte)).map(|byte| byte.to_ascii_uppercase())
}

/// Hands out JSON keys that the server, and WIT, can tell apart.
#[derive(Default)]
pub struct Keys(BTreeSet<Vec<u8>>);

impl Keys {
    pub fn add(&mut self, xml: &str) -> String {
        let mut stem = to_sap(xml).trim_start_matches('/').replace('/', "_");
        if !letters(&stem).next().is_some_and(|first| first.is_ascii_alphabetic()) {
            stem.insert(0, 'N');
        }
        let (mut key, mut number) = (stem.clone(), 1);
        while !self.0.insert(letters(&key).collect()) {
            number += 1;
            key = format!("{stem}_X{number}");
        }
        key
    }
}

/// Older toolchains refuse a word that starts with a digit, so such a word joins the one before it.
pub fn to_wit(key: &str) -> String {
    let mut name = String::new();
    for word in key.split('_').filter(|word| !word.is_empty()) {
        if !name.is_empty() && word.starts_with(|first: char| first.is_ascii_alphabetic()) {
            name.push('-');
        }
        name.push_str(&word.to_ascii_lowercase());
    }
    if WIT_KEYWORDS.split(' ').any(|keyword| keyword == name) { format!("%{name}") } else { name }
}
