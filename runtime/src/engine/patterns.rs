//! Settings by pattern, found by queue name in time that does not grow with the number of patterns.

use std::collections::BTreeMap;

use crate::model::Pattern;

pub struct Patterns<T> {
    by_pattern: BTreeMap<Pattern, T>,
    /// The lengths of the stems of the patterns that end in `*`, and how many have each.
    stem_lengths: BTreeMap<usize, usize>,
}

impl<T> Default for Patterns<T> {
    fn default() -> Self {
        Self { by_pattern: BTreeMap::new(), stem_lengths: BTreeMap::new() }
    }
}

impl<T> Patterns<T> {
    pub fn get(&self, pattern: &str) -> Option<&T> {
        self.by_pattern.get(pattern)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Pattern, &T)> {
        self.by_pattern.iter()
    }

    pub fn insert(&mut self, pattern: Pattern, value: T) {
        let stem = (!pattern.is_exact()).then(|| pattern.stem().len());
        if let (None, Some(length)) = (self.by_pattern.insert(pattern, value), stem) {
            *self.stem_lengths.entry(length).or_default() += 1;
        }
    }

    pub fn remove(&mut self, pattern: &Pattern) -> Option<T> {
        let value = self.by_pattern.remove(pattern)?;
        if !pattern.is_exact() {
            self.stem_lengths.entry(pattern.stem().len()).and_modify(|count| *count -= 1);
            self.stem_lengths.retain(|_, count| *count > 0);
        }
        Some(value)
    }

    /// The exact name first, then the longest prefix first.
    pub fn matching<'a>(&'a self, name: &str) -> impl Iterator<Item = (&'a Pattern, &'a T)> {
        let by_prefix = self.stem_lengths.keys().rev().filter_map(move |&length| {
            let mut pattern = compact_str::CompactString::new(name.get(..length)?);
            pattern.push('*');
            self.by_pattern.get_key_value(&*pattern)
        });
        self.by_pattern.get_key_value(name).into_iter().chain(by_prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exact_name_wins_and_then_the_longest_prefix() {
        let mut patterns = Patterns::default();
        for pattern in ["*", "ORDER_*", "O*", "ORDER_1", "ORDER_12*", "X*"] {
            patterns.insert(pattern.parse().unwrap(), ());
        }
        patterns.remove(&"X*".parse().unwrap());
        let found: Vec<_> = patterns.matching("ORDER_1").map(|(pattern, ())| pattern.to_string()).collect();
        assert_eq!(found, ["ORDER_1", "ORDER_*", "O*", "*"]);
    }
}
