//! The hash that tells a repeat of a TID from its reuse: content counts, and spelling does not.

use fastrand::Rng;
use proptest::{collection::vec, prelude::*};
use serde_json::{Value as Json, json};
use tidegate::model::fingerprint::of_json;

use super::{for_all, values::spell};

/// From few parts, so that two of them are often alike.
fn documents() -> impl Strategy<Value = Json> {
    let leaves =
        json!([null, true, false, 0, 1, -1, 0.5, u64::MAX, u64::MAX - 1, i64::MIN, "", "1", "a", "null", "🌊"]);
    prop::sample::select(leaves.as_array().unwrap().clone()).prop_recursive(4, 12, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Json::from),
            vec((prop::sample::select(vec!["", "a", "A", "1"]), inner), 0..3).prop_map(Json::from_iter),
        ]
    })
}

fn hash(json: &str) -> u128 {
    of_json(json.as_bytes(), 64).unwrap()
}

fn depth(json: &Json) -> usize {
    match json {
        Json::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Json::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

#[test]
fn two_documents_have_one_fingerprint_exactly_if_their_content_is_the_same() {
    for_all(200, (vec(documents(), 30), any::<u64>()), |(documents, seed)| {
        let random = &mut Rng::with_seed(seed);
        let mut hashed = || Vec::from_iter(documents.iter().map(|json| (json, hash(&spell(json, random)))));
        let (first, second) = (hashed(), hashed());
        for ((one, own), (other, theirs)) in first.iter().flat_map(|one| second.iter().map(move |other| (one, other))) {
            assert_eq!(own == theirs, one == other, "{one} and {other}");
        }
    });
}

#[test]
fn the_spelling_of_a_number_does_not_count() {
    for_all(1000, (-1_000_000_000..1_000_000_000i64, 0..7usize), |(digits, shift)| {
        let plain = hash(&format!("{digits}e-{shift}"));
        assert_eq!(hash(&format!("{digits}.000E-0{shift}")), plain);
        assert_eq!(hash(&(digits as f64 / 10f64.powi(shift as i32)).to_string()), plain);
        assert_ne!(hash(&format!("{}e-{shift}", digits + 1)), plain);
    });
}

#[test]
fn a_document_is_refused_exactly_if_it_is_deeper_than_the_limit() {
    for_all(500, (documents(), 0..5usize), |(json, limit)| {
        assert_eq!(of_json(json.to_string().as_bytes(), limit).is_ok(), depth(&json) <= limit);
    });
}
