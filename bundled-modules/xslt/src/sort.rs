//! `xsl:sort`, which the engine lacks. It handles the nodes in document order and lists their keys, and the pieces
//! of the result are put in order here. A loop that needs `position()` first asks for its ranks, and is run again.

use std::cmp::Ordering;
use std::fmt::Write;

use crate::sheet::Element;

/// Ends each field of a key list. The first field has one letter for each `xsl:sort`, and the keys follow.
pub const END_OF_KEY: char = '\u{FDED}';
/// An answer is a key list between these two, and then the rank of each node.
pub const QUESTION: char = '\u{FDEE}';
pub const ANSWER: char = '\u{FDEF}';
pub const RANK_WIDTH: usize = 6;

/// `t` for text and `n` for numbers, in capitals when descending.
pub fn letter(sort: &Element) -> char {
    let letter = if sort.get("data-type") == Some("number") { 'n' } else { 't' };
    if sort.get("order") == Some("descending") { letter.to_ascii_uppercase() } else { letter }
}

/// The indexes of the nodes, in sorted order. Nodes with equal keys keep their order.
pub fn order(key_list: &str) -> Vec<usize> {
    let mut fields = key_list.split_terminator(END_OF_KEY);
    let letters = fields.next().unwrap_or("t");
    let keys: Vec<_> = fields.collect();
    let mut nodes: Vec<_> = keys.chunks(letters.len()).enumerate().collect();
    nodes.sort_by(|(_, a), (_, b)| {
        let mut orderings = letters.chars().zip(a.iter().zip(*b)).map(|(letter, (a, b))| compare(letter, a, b));
        orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    });
    nodes.into_iter().map(|(index, _)| index).collect()
}

fn compare(letter: char, a: &str, b: &str) -> Ordering {
    // What is not a number comes before all numbers.
    let number = |key: &str| key.parse().ok().filter(|number: &f64| !number.is_nan());
    let ordering = match letter {
        'n' | 'N' => number(a).partial_cmp(&number(b)).unwrap_or(Ordering::Equal),
        _ => a.cmp(b),
    };
    if letter.is_uppercase() { ordering.reverse() } else { ordering }
}

pub fn answer(key_list: &str) -> String {
    let mut ranks: Vec<_> = order(key_list).into_iter().zip(1..).collect();
    ranks.sort_unstable();
    ranks.iter().fold(format!("{QUESTION}{key_list}{ANSWER}"), |mut answer, (_, rank): &(usize, usize)| {
        let _ = write!(answer, "{rank:RANK_WIDTH$}");
        answer
    })
}
