//! `format-number()`, which the engine lacks: the picture is read here, and the library formats the number.

use super::Rewriter;
use super::expressions::literal;
use crate::Result;
use crate::syntax::Expr;

const MAX_DIGITS: usize = 30;

impl Rewriter<'_> {
    pub fn format_number(&mut self, arguments: &[Expr]) -> Result<String> {
        let (picture, name) = match &arguments[1..] {
            [Expr::Text(picture)] => (picture, ""),
            [Expr::Text(picture), Expr::Text(name)] => (picture, &**name),
            _ => return self.refuse("`format-number()` needs its picture and format name as quoted text"),
        };
        let wanted = self.frame.site.expand(name)?;
        let format = self.sheet.all("decimal-format").rfind(|format| format.expanded("name").as_ref() == Ok(&wanted));
        if format.is_none() && !name.is_empty() {
            return self.refuse(format!("there is no `xsl:decimal-format` named `{name}`"));
        }
        let symbol = |attribute, default| format.and_then(|format| format.get(attribute)).unwrap_or(default);
        let Some(mut parts) = read(picture, symbol("decimal-separator", "."), symbol("grouping-separator", ",")) else {
            return self.refuse(format!("the picture `{picture}` of `format-number()` is not supported"));
        };
        parts.push(("nan", literal(symbol("NaN", "NaN"))));
        let number = self.expression(&arguments[0])?;
        self.library("format-number", "`format-number()`", &number, &parts)
    }
}

/// The parameters of the library's template.
fn read(picture: &str, point: &str, comma: &str) -> Option<Vec<(&'static str, String)>> {
    let is_active = |c: char| c == '#' || c == '0' || point.contains(c) || comma.contains(c);
    let split = |picture: &str| {
        let (start, last) = (picture.find(is_active)?, picture.trim_end_matches(|c| !is_active(c)).len());
        Some([&picture[..start], &picture[start..last], &picture[last..]].map(str::to_owned))
    };
    let (positive, negative) = picture.split_once(';').map_or((picture, None), |(first, second)| (first, Some(second)));
    let [prefix, digits, suffix] = split(positive)?;
    let (minus_prefix, minus_suffix) = match negative.map(split) {
        Some(None) => return None,
        Some(Some([before, _, after])) if (&before, &after) != (&prefix, &suffix) => (before, after),
        _ => (format!("-{prefix}"), suffix.clone()),
    };
    let (grouped, fraction) = digits.split_once(point).unwrap_or((&digits, ""));
    let whole = grouped.replace(comma, "");
    let (whole_zeros, fraction_zeros) = (whole.trim_start_matches('#'), fraction.trim_end_matches('#'));
    let is_plain = !whole.is_empty()
        && whole_zeros.chars().chain(fraction_zeros.chars()).all(|c| c == '0')
        && digits.ends_with(['#', '0'])
        && digits.len() <= MAX_DIGITS
        && !picture.contains(['\'', '‰'])
        && picture.matches(';').count() < 2
        && negative.is_none_or(|negative| negative.contains('%') == positive.contains('%'))
        && [point, comma].iter().all(|symbol| symbol.chars().count() == 1);
    let group = grouped.rsplit_once(comma).map_or(0, |(_, group)| group.len());
    let least_whole = if fraction_zeros.is_empty() { whole_zeros.len().max(1) } else { whole_zeros.len() };
    is_plain.then(|| {
        vec![
            ("factor", if positive.contains('%') { "100" } else { "1" }.into()),
            ("least-whole", least_whole.to_string()),
            ("least-places", fraction_zeros.len().to_string()),
            ("places", fraction.len().to_string()),
            ("group", group.to_string()),
            ("point", literal(point)),
            ("comma", literal(comma)),
            ("prefix", literal(&prefix)),
            ("suffix", literal(&suffix)),
            ("minus-prefix", literal(&minus_prefix)),
            ("minus-suffix", literal(&minus_suffix)),
        ]
    })
}
