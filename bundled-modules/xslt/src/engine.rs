//! Runs the rewritten stylesheet on the engine, and puts the engine's errors in the user's terms.

use std::collections::BTreeSet;

use uppsala::xslt::ParameterValue;
use uppsala::{Document, Parser, Stylesheet, XmlError};

use crate::result::{self, Outcome};
use crate::rewrite::{self, Program};
use crate::sheet::Sheet;
use crate::{Result, output, sort, source};

const MAX_DOCUMENT_BYTES: usize = 8 << 20;
const MAX_DRAFT_BYTES: usize = 64 << 20;
/// Applying a template rule takes two of these calls. The sandbox's stack holds little more.
const MAX_CALL_DEPTH: u32 = 500;
/// One more run is needed for each level of sorted loops that use `position()`.
const MAX_RUNS: usize = 8;

/// The engine has no `terminate`. To stop it, a message is spelled in these letters as an undeclared prefix.
const LETTERS: std::ops::RangeInclusive<char> = '\u{4E00}'..='\u{9FA5}';

pub fn check(sheet: &Sheet) -> Result {
    compile(&rewrite::rewrite(sheet, &[], true)?).map(drop)
}

pub fn transform(sheet: &Sheet, document: &str, parameters: &[(String, String)]) -> Result<String> {
    if document.len() > MAX_DOCUMENT_BYTES {
        return Err(format!("the document has {} bytes, and XSLT takes {MAX_DOCUMENT_BYTES}", document.len()));
    }
    let program = rewrite::rewrite(sheet, parameters, false)?;
    let stylesheet = compile(&program)?;
    let text = source::without_declaration(document);
    let mut document = source::parse(&text).map_err(|error| format!("the document cannot be read: {error}"))?;
    let root = document.root();
    source::tidy(&mut document, root, sheet, false);
    document.prepare_xpath();

    let alphabet = if program.can_stop { alphabet(&program, &document) } else { Vec::new() };
    let mut ranks = String::new();
    for _ in 0..MAX_RUNS {
        let given = [
            ("alphabet", alphabet.iter().collect()),
            ("letters", LETTERS.take(alphabet.len()).collect()),
            ("has-namespaces", text.contains("xmlns").to_string()),
            ("ranks", ranks.clone()),
        ];
        let given = given.map(|(name, value)| (name.to_owned(), value)).into_iter().chain(program.parameters.clone());
        let given: Vec<_> = given.map(|(name, value)| (name, ParameterValue::String(value))).collect();
        let draft = stylesheet.transform_with_params(&document, &given);
        match result::read(draft.map_err(|error| explain(&error, &program, &alphabet))?, &program)? {
            Outcome::Done(items) => {
                drop(document);
                return output::write(sheet, &items);
            }
            Outcome::NeedsRanks(key_lists) => ranks.extend(key_lists.iter().map(|keys| sort::answer(keys))),
        }
    }
    Err(format!("sorted loops that use `position()` may be nested {} deep", MAX_RUNS - 1))
}

fn compile(program: &Program) -> Result<Stylesheet> {
    let document = Parser::new().with_max_depth(result::MAX_DEPTH).parse(&program.text);
    let stylesheet = document.and_then(|document| Stylesheet::compile(&document));
    let stylesheet = stylesheet.map_err(|error| format!("the engine cannot compile this stylesheet: {error}"))?;
    Ok(stylesheet.with_exslt(true).set_max_depth(MAX_CALL_DEPTH).set_max_output_bytes(MAX_DRAFT_BYTES))
}

/// Every character that a message can have.
fn alphabet(program: &Program, document: &Document) -> Vec<char> {
    let parameters = program.parameters.iter().map(|(_, value)| &**value);
    let texts = [&*program.text, document.input_text()].into_iter().chain(parameters).chain(source::texts(document));
    let others: BTreeSet<_> = texts.flat_map(str::chars).filter(|c| !c.is_ascii()).collect();
    ('\t'..='\x7F').chain(others).take(LETTERS.count()).collect()
}

fn explain(error: &XmlError, program: &Program, alphabet: &[char]) -> String {
    let message = error.to_string();
    let between = |start, end| Some(message.split_once(start)?.1.split_once(end)?.0);
    if let Some(spelled) = between("prefix \"stop.", '"') {
        let letter = |c: char| alphabet.get((c as usize).checked_sub(*LETTERS.start() as usize)?).copied();
        spelled.chars().map(|c| letter(c).unwrap_or(c)).collect::<String>().trim().to_owned()
    } else if let Some(failure) =
        between("function: fail.", '(').and_then(|n| program.failures.get(n.parse::<usize>().ok()?))
    {
        failure.clone()
    } else if message.contains("node visit budget") {
        "the document is too large for this stylesheet: one expression may visit 100,000 nodes".into()
    } else if message.contains("recursion limit") {
        format!("templates call each other more than {MAX_CALL_DEPTH} deep")
    } else {
        message
    }
}
