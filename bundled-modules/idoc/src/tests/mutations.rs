//! Damages the fixtures at random, from fixed seeds. No parser may panic, and what is accepted must survive the
//! round trip. `IDOC_MUTATIONS` sets how many seeds each test takes.

use fastrand::Rng;

use super::*;
use crate::definition::Definition;
use crate::{idoc, text};

const PIECES: &str = "\n|\r| |\t|\0|\x1a|\u{feff}|\u{ffff}|é|東|0|1|9|99999999999999999999|/|_|_-|-|+|:|,|\
    <|>|&|\"|'|\\|&#13;|&#32;|&#0;|&lt;|<A/>|<A>1</A>|<![CDATA[|]]>|<!--|<?|{|}|[|]|null|EDI_DC40|\
    <IDOC>|</IDOC>|END_GROUP";

fn mutate(rng: &mut Rng, original: &str) -> String {
    let mut text = original.to_owned();
    for _ in 0..rng.usize(1..4) {
        let piece = rng.choice(PIECES.split('|').collect::<Vec<_>>()).unwrap();
        let start = text.floor_char_boundary(rng.usize(..=text.len()));
        let longest = if rng.bool() { 2 } else { 80 };
        let span = start..text.floor_char_boundary(start + rng.usize(..=longest));
        let mut lines: Vec<_> = text.split_inclusive(['\n', ',']).chain([""]).collect();
        let (one, other) = (rng.usize(..lines.len()), rng.usize(..lines.len()));
        match rng.u8(..6) {
            0 => text.replace_range(span, ""),
            1 => text.insert_str(start, piece),
            2 => text.replace_range(start..text.ceil_char_boundary(start + piece.len()), piece),
            3 => text.insert_str(start, &text.clone()[span]),
            kind => {
                if kind == 4 {
                    lines.swap(one, other)
                } else {
                    lines.insert(one, lines[other])
                }
                text = lines.concat();
            }
        }
    }
    text
}

/// `check` tells whether the mutant was accepted, which some must be and some must not.
fn for_each_mutant(originals: &[&str], mut check: impl FnMut(&str) -> bool) {
    let seeds = std::env::var("IDOC_MUTATIONS").map_or(1500, |count| count.parse().unwrap());
    let mut accepted = 0;
    for seed in 0..seeds {
        let mutant = mutate(&mut Rng::with_seed(seed), originals[seed as usize % originals.len()]);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&mutant)));
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}: {mutant:?}")));
    }
    assert!(accepted > seeds / 20 && accepted < seeds, "{accepted} of {seeds} were accepted");
}

/// The test host turns a panic into a failure, as the server does.
fn accepted<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| assert!(!error.to_string().starts_with("panic"), "{error}")).ok()
}

fn survives_round_trips(tenant: &mut Tenant, document: &str) -> bool {
    if let Some(xml) = accepted(tenant.xml(document)) {
        assert_eq!(tenant.xml(&xml).unwrap(), xml);
    }
    if let Some(json) = accepted(tenant.json(document)) {
        serde_json::from_str::<serde_json::Value>(&json).unwrap();
    }
    let Some(flat) = accepted(tenant.flat(document)) else { return false };
    assert_eq!(tenant.flat(&flat).unwrap(), flat);
    if let Some(xml) = accepted(tenant.xml(&flat)) {
        assert_eq!(tenant.flat(&xml).unwrap(), flat);
    }
    if let Some(json) = accepted(tenant.json(&flat)) {
        assert_eq!(tenant.json(&json).unwrap(), json);
    }
    true
}

#[test]
fn damaged_documents_are_refused_or_survive_the_round_trip() {
    let mut tenant = Tenant::with(WE60);
    let json = tenant.json(FLAT).unwrap();
    for_each_mutant(&[FLAT, XML, &json, &full_width("")], |mutant| survives_round_trips(&mut tenant, mutant));
}

#[test]
fn the_parts_of_a_damaged_file_hold_what_the_file_holds() {
    let mut tenant = Tenant::with(WE60);
    for_each_mutant(&[FLAT, XML, &full_width(""), &xml_variants().pop().unwrap()], |mutant| {
        idoc::is_idoc(mutant);
        let Ok(parts) = idoc::split(mutant) else { return false };
        for part in &parts {
            assert_eq!(idoc::split(&part.text).unwrap(), std::slice::from_ref(part));
        }
        if let Some(whole) = accepted(tenant.flat(mutant)) {
            assert_eq!(parts.iter().map(|part| tenant.flat(&part.text).unwrap()).collect::<String>(), whole);
        }
        true
    });
}

#[test]
fn damaged_definitions_are_refused_or_work() {
    for_each_mutant(&[XSD, WSDL, WE60], |mutant| {
        let mut tenant = Tenant(Host::new());
        let Some(types) = accepted(tenant.call(Module::define, mutant)) else { return false };
        tenant.wit(&types[0].name);
        survives_round_trips(&mut tenant, XML);
        true
    });
}

#[test]
fn a_damaged_row_is_refused_or_loads() {
    let row = crate::definition::import(WE60).unwrap()[0].to_row();
    for_each_mutant(&[&row], |mutant| Definition::from_row(mutant).map(|found| crate::write::wit(&found)).is_some());
}

#[test]
fn damaged_text_is_refused_or_encodes_and_decodes() {
    for_each_mutant(&["<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<a>Crème, café</a>"], |mutant| {
        let mut bytes = mutant.as_bytes().to_vec();
        bytes.truncate(mutant.len() / 2);
        _ = text::decode(&bytes, Some("UTF-16"));
        let Ok(text) = text::decode(mutant.as_bytes(), None) else { return false };
        let again = text::encode(&text, "UTF-16").unwrap();
        let after_declaration = text.split_once("?>").map_or(&*text, |(_, rest)| rest);
        assert!(text::decode(&again, None).unwrap().ends_with(after_declaration));
        true
    });
}
