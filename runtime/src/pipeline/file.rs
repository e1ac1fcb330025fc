//! Reading a pipeline's TOML file. Each mistake is reported with its line.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::PathBuf,
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use toml::Spanned;

use super::{
    Files, MOST_FILES, Pipeline,
    step::{Rule, Step, Work},
};
use crate::{
    document::{Selector, text},
    model::{
        Code, Error, Name, QueueName, Result, Span,
        call::{Call, Form, check_function_name},
        destination::check_folder,
        draft::OnFailure,
        error::refuse,
        fingerprint,
        names::same_letters,
        text::shorten,
        unit::Place,
    },
};

const LONGEST_FILE: usize = 256 << 10;
const MOST_STEPS: usize = 100;
/// Of a pipeline's or a step's, so that the two leave room for a key in a queue's name.
const LONGEST_NAME: usize = 40;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    order_by: Option<Spanned<String>>,
    #[serde(default)]
    vars: BTreeMap<String, Scalar>,
    encoding: Option<Spanned<String>>,
    split_idocs: Option<bool>,
    #[serde(default)]
    idoc_definitions: Vec<Spanned<String>>,
    watch: Option<Spanned<Watch>>,
    #[serde(default)]
    step: Vec<Spanned<StepTable>>,
}

/// A folder whose files become documents.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Watch {
    pub path: PathBuf,
    /// Only files whose names end so, in whatever letter case.
    pub suffix: Option<String>,
    /// How long a file must have stayed unchanged.
    #[serde(default = "Watch::usual_settle")]
    pub settle: Span,
}

impl Watch {
    fn usual_settle() -> Span {
        Span::seconds(2)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StepTable {
    name: Spanned<Name>,
    function: Option<Spanned<String>>,
    xslt: Option<Spanned<String>>,
    destination: Option<Spanned<Name>>,
    pipeline: Option<Spanned<Name>>,
    inbound_queue: Option<Spanned<QueueName>>,
    args: Option<Spanned<Map<String, Value>>>,
    commit_if: Option<Spanned<RuleTable>>,
    #[serde(default)]
    pass_on: PassOn,
    #[serde(default)]
    on_failure: OnFailure,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum PassOn {
    #[default]
    Output,
    Input,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleTable {
    path: Spanned<String>,
    one_of: Vec<Scalar>,
    message: Option<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Scalar(String);

impl TryFrom<Value> for Scalar {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string())),
            _ => Err("this must be text, a number or a boolean"),
        }
    }
}

struct Reader<'a> {
    text: &'a str,
    pipeline: &'a Name,
    version: u64,
    vars: BTreeMap<String, Scalar>,
}

pub fn at_line(line: usize) -> impl Fn(Error) -> Error {
    move |error| if error.is_fault() { error } else { Code::BadRequest.because(format!("line {line}: {error}")) }
}

impl Reader<'_> {
    fn line(&self, span: Range<usize>) -> usize {
        1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
    }

    fn mistake(&self, span: Range<usize>, why: impl AsRef<str>) -> Error {
        at_line(self.line(span))(Code::BadRequest.because(shorten(why.as_ref(), 1000)))
    }

    fn selector(&self, text: &Spanned<String>) -> Result<Selector> {
        Selector::parse(text.get_ref()).map_err(|why| self.mistake(text.span(), why))
    }

    fn rule(&self, table: Spanned<RuleTable>) -> Result<Rule> {
        let (span, RuleTable { path, one_of, message }) = (table.span(), table.into_inner());
        if one_of.is_empty() {
            return Err(self.mistake(span, "`one_of` is empty, so nothing could ever commit"));
        }
        Ok(Rule {
            path: self.selector(&path)?,
            one_of: one_of.into_iter().map(|value| value.0).collect(),
            message: message.map(|message| self.selector(&message)).transpose()?,
        })
    }

    fn step(&self, table: Spanned<StepTable>) -> Result<Step> {
        let StepTable {
            name,
            function,
            xslt,
            destination,
            pipeline,
            inbound_queue,
            args,
            commit_if,
            pass_on,
            on_failure,
        } = table.into_inner();
        if name.get_ref().len() > LONGEST_NAME {
            return Err(self.mistake(name.span(), format!("a step's name can be {LONGEST_NAME} bytes long")));
        }
        if let Some(function) = &function {
            check_function_name(function.get_ref()).map_err(at_line(self.line(function.span())))?;
        }
        if let Some(queue) = inbound_queue.as_ref().filter(|_| destination.is_none()) {
            return Err(self.mistake(queue.span(), "`inbound_queue` is a queue at a `destination`"));
        }
        if let Some(args) = args.as_ref().filter(|_| destination.is_some() || pipeline.is_some()) {
            return Err(self.mistake(args.span(), "`args` is for a function that runs here, or for a stylesheet"));
        }
        if let Some(rule) = commit_if.as_ref().filter(|_| pipeline.is_some()) {
            return Err(self.mistake(rule.span(), "`commit_if` belongs on a step inside the child pipeline"));
        }
        if pipeline.is_some() && (pass_on == PassOn::Input || on_failure != OnFailure::default()) {
            return Err(
                self.mistake(name.span(), "`pass_on` and `on_failure` belong on a step inside the child pipeline")
            );
        }
        let (args_span, args) = args.map_or((name.span(), Map::new()), |args| (args.span(), args.into_inner()));
        let (span, work) = match (function, xslt, destination, pipeline) {
            (Some(function), None, None, None) => {
                (function.span(), Work::Function { name: function.into_inner(), args })
            }
            (None, Some(file), None, None) => {
                let mut parameters: BTreeMap<_, _> =
                    self.vars.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect();
                for (name, value) in args {
                    let value = Scalar::try_from(value).map_err(|why| self.mistake(args_span.clone(), why))?;
                    parameters.insert(name, value.0);
                }
                let hash = fingerprint::of_bytes(b'x', file.get_ref().as_bytes()) as u64;
                let row = format!("{}/{}/{hash:016x}", self.pipeline, self.version);
                (file.span(), Work::Xslt { file: file.into_inner(), row, parameters: parameters.into_iter().collect() })
            }
            (function, None, Some(destination), None) => {
                let (function, inbound_queue) =
                    (function.map(Spanned::into_inner), inbound_queue.map(Spanned::into_inner));
                (destination.span(), Work::Destination { name: destination.into_inner(), function, inbound_queue })
            }
            (None, None, None, Some(child)) => (child.span(), Work::Pipeline(child.into_inner())),
            _ => {
                let why = "a step needs exactly one of `function`, `xslt`, `destination` and `pipeline`";
                return Err(self.mistake(name.span(), why));
            }
        };
        Ok(Step {
            place: Place { pipeline: self.pipeline.clone(), step: name.into_inner() },
            line: self.line(span),
            work,
            commit_if: commit_if.map(|rule| self.rule(rule)).transpose()?,
            passes_input: pass_on == PassOn::Input,
            on_failure,
        })
    }
}

impl Pipeline {
    /// Checks all that the text alone can show.
    pub fn parse(name: &Name, version: u64, text: &str) -> Result<Self> {
        if name.len() > LONGEST_NAME {
            refuse!(BadRequest, "a pipeline's name can be {LONGEST_NAME} bytes long");
        }
        if text.len() > LONGEST_FILE {
            refuse!(TooLarge, "a pipeline's file can be {LONGEST_FILE} bytes long");
        }
        let text = text.trim_start_matches('\u{feff}');
        let mut reader = Reader { text, pipeline: name, version, vars: BTreeMap::new() };
        let File { order_by, vars, encoding, split_idocs, idoc_definitions, watch, step } =
            toml::from_str(text).map_err(|error| reader.mistake(error.span().unwrap_or_default(), error.message()))?;
        reader.vars = vars;
        if !(1..=MOST_STEPS).contains(&step.len()) {
            return Err(reader.mistake(0..0, format!("a pipeline needs 1 to {MOST_STEPS} of `[[step]]`")));
        }
        let mut named = BTreeSet::new();
        if let Some(file) =
            idoc_definitions.iter().find(|file| !named.insert(file.get_ref()) || named.len() > MOST_FILES)
        {
            return Err(reader.mistake(file.span(), format!("name each definition once, and at most {MOST_FILES}")));
        }
        let mut steps: Vec<Arc<Step>> = Vec::new();
        for table in step {
            let name = &table.get_ref().name;
            if steps.iter().any(|step| step.place.step == *name.get_ref()) {
                return Err(reader.mistake(name.span(), format!("there is a step `{}` already", name.get_ref())));
            }
            steps.push(Arc::new(reader.step(table)?));
        }
        if let Some(label) = &encoding {
            text::check_label(label.get_ref()).map_err(|why| reader.mistake(label.span(), why))?;
        }
        if let Some(watch) = &watch {
            check_folder("watch.path", &watch.get_ref().path).map_err(at_line(reader.line(watch.span())))?;
        }
        let order_by = order_by.map(|text| reader.selector(&text)).transpose()?;
        let starts_with_idoc = matches!(&steps[0].work, Work::Function { name, .. }
            if name.split_once('.').is_some_and(|(module, _)| same_letters(module, "idoc")));
        Ok(Self {
            name: name.clone(),
            version,
            splits_idocs: split_idocs.unwrap_or(starts_with_idoc || order_by.as_ref().is_some_and(Selector::is_idoc)),
            order_by,
            encoding: encoding.map(Spanned::into_inner),
            watch: watch.map(Spanned::into_inner),
            definitions: idoc_definitions
                .iter()
                .map(|file| (file.get_ref().clone(), reader.line(file.span())))
                .collect(),
            steps,
        })
    }

    pub fn stylesheets(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter_map(|step| if let Work::Xslt { file, .. } = &step.work { Some(&**file) } else { None })
    }

    /// The files of IDoc definitions.
    pub fn definitions(&self) -> impl Iterator<Item = &str> {
        self.definitions.iter().map(|(file, _)| &**file)
    }

    /// The calls that load the files which it names into the bundled modules, each with its line and file. Each
    /// stylesheet's holds all the others, so they are made one at a time.
    pub fn setup_calls<'a>(&'a self, files: &'a Files) -> impl Iterator<Item = Result<(String, Call)>> + Send + 'a {
        let text = |file: &String, line| {
            let missing = || Code::BadRequest.because(format!("the file `{file}` was not uploaded with the pipeline"));
            files.get(file).ok_or_else(missing).map_err(at_line(line))
        };
        let mut rows = BTreeSet::new();
        let stylesheets = self.steps.iter().filter_map(move |step| {
            let Work::Xslt { file, row, .. } = &step.work else { return None };
            rows.insert(row).then(|| {
                text(file, step.line)?;
                let all = files.iter().filter(|(name, _)| self.definitions().all(|other| other != *name));
                let all: Vec<_> = all.map(|(name, text)| json!({"name": name, "text": text})).collect();
                let args = json!({"name": row, "stylesheet": file, "files": all}).to_string().into();
                Ok((format!("line {}", step.line), Call { function: "xslt.define".into(), form: Form::Json, args }))
            })
        });
        // They come last, since a definition stays when a later call is refused.
        stylesheets.chain(self.definitions.iter().map(move |(file, line)| {
            let args = text(file, *line)?.clone().into();
            Ok((format!("line {line}: {file}"), Call { function: "idoc.define".into(), form: Form::Raw, args }))
        }))
    }
}
