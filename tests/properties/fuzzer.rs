//! A seeded mutation fuzzer. It has no view of coverage, so it goes by outcomes: an input that is refused in a new way,
//! and some that are accepted, become the stock for further mutations.
//!
//! `TIDEGATE_FUZZ=50` runs fifty times as long, on another seed.

use std::{
    collections::HashSet,
    fmt::Display,
    panic::{AssertUnwindSafe, catch_unwind},
};

use fastrand::Rng;
use serde_json::Value as Json;

const LONGEST_INPUT: usize = 4096;
const LARGEST_STOCK: usize = 1000;
const NUMBERS: &str = "0 1 -1 -0 255 256 65536 4294967295 4294967296 9223372036854775807 -9223372036854775809 \
    18446744073709551615 18446744073709551616 0.5 1e308 1e999 1e-999 999999999 9999 00";
const WORDS: &str =
    "\" \\ { } [ ] , : * / . - + _ = < > & ' @ # null true [] {} \"\" \\u0000 \\ud800 \u{feff} \u{85} ß İ 🌊 \0";

/// Panics with the input if `target` does. It says whether it accepted the input, or why not.
pub fn fuzz<E: Display>(rounds: u64, examples: &[impl AsRef<[u8]>], mut target: impl FnMut(&[u8]) -> Result<(), E>) {
    let factor = std::env::var("TIDEGATE_FUZZ").map_or(1, |factor| factor.parse().expect("a whole number"));
    let random = &mut Rng::with_seed(factor);
    let mut attempt = |input: &[u8]| {
        let outcome = catch_unwind(AssertUnwindSafe(|| target(input).map_err(|refusal| refusal.to_string())));
        outcome.unwrap_or_else(|_| panic!("the input was b\"{}\"", input.escape_ascii()))
    };
    let mut stock = Vec::from_iter(examples.iter().map(|example| example.as_ref().to_vec()));
    stock.iter().for_each(|example| assert_eq!(attempt(example), Ok(()), "the example {}", example.escape_ascii()));
    let (mut refusals, mut accepted) = (HashSet::new(), 0);
    for _ in 0..rounds * factor {
        let among = if random.bool() { examples.len() } else { stock.len() };
        let mut input = stock[random.usize(..among)].clone();
        (0..random.choice([1, 1, 2, 4]).unwrap()).for_each(|_| mutate(&mut input, &stock, random));
        input.truncate(LONGEST_INPUT);
        let outcome = attempt(&input);
        accepted += u64::from(outcome.is_ok());
        let is_kept = outcome.map_or_else(|refusal| refusals.insert(kind_of(&refusal)), |()| true);
        if is_kept && stock.len() < LARGEST_STOCK {
            stock.push(input);
        } else if is_kept {
            stock[random.usize(examples.len()..LARGEST_STOCK)] = input;
        }
    }
    println!("{accepted} of {} accepted, and {} kinds of refusal", rounds * factor, refusals.len());
    assert!(accepted > 0 && !refusals.is_empty(), "the mutations have not reached both sides of the parser");
}

/// For a parser of text.
pub fn fuzz_text<E: Display>(rounds: u64, examples: &[&str], mut target: impl FnMut(&str) -> Result<(), E>) {
    fuzz(rounds, examples, |input| target(&String::from_utf8_lossy(input)));
}

/// A message without the parts that quote the input.
fn kind_of(refusal: &str) -> String {
    let own_words = refusal.split(['"', '`']).step_by(2).flat_map(str::chars);
    own_words.filter(char::is_ascii_alphabetic).take(60).collect()
}

fn mutate(input: &mut Vec<u8>, stock: &[Vec<u8>], random: &mut Rng) {
    if random.bool()
        && let Some(changed) = mutate_json(input, random.choice(stock).unwrap(), random)
    {
        return *input = changed;
    }
    let stretch = |bytes: &[u8], random: &mut Rng| {
        let (start, longest) = (random.usize(..=bytes.len()), random.choice([1, 4, 40]).unwrap());
        start..bytes.len().min(start + random.usize(..=longest))
    };
    let pick = |words: &str, random: &mut Rng| random.choice(Vec::from_iter(words.split(' '))).unwrap().into();
    let (other, mut place) = (random.choice(stock).unwrap(), stretch(input, random));
    let replacement: Vec<u8> = match random.u8(..10) {
        0 => vec![],
        1 => vec![random.u8(..)],
        2 => vec![random.u8(b' '..=b'~')],
        3 => pick(WORDS, random),
        4 => other[stretch(other, random)].into(),
        5 => input[place.clone()].repeat(random.choice([2, 3, 130]).unwrap()),
        // Whole numbers and words keep the syntax around them, and so get past it.
        6 | 7 => {
            place = random.choice(runs(input, u8::is_ascii_digit)).unwrap_or(place);
            pick(NUMBERS, random)
        }
        _ => {
            let is_of_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
            place = random.choice(runs(input, is_of_word)).unwrap_or(place);
            random.choice(runs(other, is_of_word)).map_or(vec![], |word| other[word].into())
        }
    };
    input.splice(place, replacement);
}

/// Keeps the syntax of JSON whole, so that the mutation reaches what lies behind the JSON parser.
fn mutate_json(input: &[u8], other: &[u8], random: &mut Rng) -> Option<Vec<u8>> {
    let (mut json, mut other): (Json, Json) =
        (serde_json::from_slice(input).ok()?, serde_json::from_slice(other).ok()?);
    let (part, donor) = (any_part(&mut json, random), any_part(&mut other, random));
    match (&mut *part, donor) {
        (Json::Object(members), Json::Object(more)) if random.bool() => members.append(more),
        (Json::Object(members), _) => members.retain(|_, _| random.u8(..4) > 0),
        (Json::Array(items), _) if random.bool() => items.extend(items.clone()),
        (Json::Array(items), _) => random.shuffle(items),
        (Json::Number(_), _) => *part = random.choice(Vec::from_iter(NUMBERS.split(' ')))?.parse().ok()?,
        (Json::Bool(value), _) => *value = !*value,
        (Json::String(text), donor) if random.bool() => {
            let mut bytes = std::mem::take(text).into_bytes();
            mutate(&mut bytes, &[donor.to_string().into()], random);
            *text = String::from_utf8_lossy(&bytes).into();
        }
        (_, donor) => *part = donor.take(),
    }
    Some(json.to_string().into())
}

fn any_part<'a>(json: &'a mut Json, random: &mut Rng) -> &'a mut Json {
    let count = json.as_array().map(Vec::len).or(json.as_object().map(|members| members.len())).unwrap_or(0);
    match (random.choice(0..count).filter(|_| random.u8(..6) > 0), json) {
        (Some(index), Json::Array(items)) => any_part(&mut items[index], random),
        (Some(index), Json::Object(members)) => any_part(members.values_mut().nth(index).unwrap(), random),
        (_, json) => json,
    }
}

fn runs(bytes: &[u8], belongs: impl Fn(&u8) -> bool) -> Vec<std::ops::Range<usize>> {
    let mut end = 0;
    let places = bytes.chunk_by(|one, next| belongs(one) == belongs(next)).map(|run| {
        end += run.len();
        end - run.len()..end
    });
    places.filter(|place| belongs(&bytes[place.start])).collect()
}
