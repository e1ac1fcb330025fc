//! A hash of JSON that ignores spacing, escapes, the order of keys and how a number is spelled.
//! It tells a repeat of a TID from its reuse, and is stored for ever: the algorithm must not change.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::{Code, Result};

pub fn of_bytes(kind: u8, bytes: &[u8]) -> u128 {
    xxh3_128_with_seed(bytes, kind.into())
}

/// Depends on the order of the two.
pub fn chain(first: u128, second: u128) -> u128 {
    of_bytes(b'+', [first.to_le_bytes(), second.to_le_bytes()].as_flattened())
}

/// Also the one place that checks a payload's syntax and depth.
pub fn of_json(json: &[u8], depth_limit: usize) -> Result<u128> {
    let mut parser = serde_json::Deserializer::from_slice(json);
    let hash = Canonical { depth: 0, depth_limit }.deserialize(&mut parser);
    hash.and_then(|hash| parser.end().map(|()| hash)).map_err(|error| {
        let lead = if error.is_data() { "the arguments are" } else { "the arguments are not valid JSON:" };
        Code::BadArguments.because(format!("{lead} {error}"))
    })
}

#[derive(Clone, Copy)]
struct Canonical {
    depth: usize,
    depth_limit: usize,
}

impl Canonical {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == self.depth_limit {
            return Err(E::custom(format!("nested deeper than the limit `json_depth` of {}", self.depth_limit)));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Canonical {
    type Value = u128;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<u128, D::Error> {
        deserializer.deserialize_any(self)
    }
}

fn of_integer(number: i128) -> u128 {
    of_bytes(b'i', &number.to_le_bytes())
}

impl<'de> Visitor<'de> for Canonical {
    type Value = u128;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<u128, E> {
        Ok(of_bytes(b'n', &[]))
    }

    fn visit_bool<E>(self, value: bool) -> Result<u128, E> {
        Ok(of_bytes(b'b', &[value.into()]))
    }

    fn visit_u64<E>(self, number: u64) -> Result<u128, E> {
        Ok(of_integer(number.into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<u128, E> {
        Ok(of_integer(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<u128, E> {
        let is_whole = number.fract() == 0.0 && number.abs() < 2f64.powi(64);
        Ok(if is_whole { of_integer(number as i128) } else { of_bytes(b'f', &number.to_le_bytes()) })
    }

    fn visit_str<E>(self, text: &str) -> Result<u128, E> {
        Ok(of_bytes(b's', text.as_bytes()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<u128, A::Error> {
        let inner = self.deeper()?;
        let mut hash = of_bytes(b'[', &[]);
        while let Some(item) = seq.next_element_seed(inner)? {
            hash = chain(hash, item);
        }
        Ok(hash)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<u128, A::Error> {
        let inner = self.deeper()?;
        // A sum does not depend on the order of its terms.
        let mut sum = 0u128;
        while let Some((key, value)) = map.next_entry_seed(inner, inner)? {
            sum = sum.wrapping_add(chain(key, value));
        }
        Ok(of_bytes(b'{', &sum.to_le_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(json: &str) -> u128 {
        of_json(json.as_bytes(), 4).unwrap()
    }

    #[test]
    fn spelling_does_not_count() {
        assert_eq!(hash(r#"{"a":1,"b":["x",2.50]}"#), hash("{ \"b\": [\"\\u0078\", 25e-1],\r\n \"a\": 1.0 }"));
    }

    #[test]
    fn content_counts() {
        let all =
            [r#"{"a":1,"b":2}"#, r#"{"a":2,"b":1}"#, "[1,2]", "[2,1]", "[[1],2]", r#"["1",2]"#, "{}", "[]", "null"];
        let mut hashes: Vec<_> =
            all.into_iter().chain(["18446744073709551615", "18446744073709551614"]).map(hash).collect();
        hashes.sort();
        hashes.dedup();
        assert_eq!(hashes.len(), all.len() + 2);
    }

    #[test]
    fn depth_is_limited() {
        assert!(of_json(b"[[[[1]]]]", 4).is_ok());
        assert!(of_json(b"[[[[{}]]]]", 4).unwrap_err().message.contains("json_depth"));
    }
}
