//! One step: the unit and the call that it makes of a document, and its verdict on what comes back.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use bytes::Bytes;
use serde_json::{Map, Value, json, value::RawValue};

use super::file::at_line;
use crate::{
    document::{Selector, text},
    model::{
        Code, Error, Name, QueueName, Result,
        call::{Call, Form},
        draft::{Draft, OnFailure},
        error::refuse,
        limits::{Limits, at_most},
        module::Modules,
        names::snake_case,
        signature::Type,
        text::{shorten, without_bom},
        unit::{Passage, Place, Route},
    },
};

const TRANSFORM: &str = "xslt.transform";

#[derive(Debug)]
pub struct Step {
    pub place: Place,
    /// Where the file says what it does.
    pub line: usize,
    pub work: Work,
    pub commit_if: Option<Rule>,
    /// The next step gets what this one got, whatever it replies.
    pub passes_input: bool,
    pub on_failure: OnFailure,
}

#[derive(Debug)]
pub enum Work {
    Function {
        name: String,
        /// For the parameters after the first.
        args: Map<String, Value>,
    },
    Xslt {
        file: String,
        /// Its key in the [`STYLESHEET_TABLE`](super::STYLESHEET_TABLE).
        row: String,
        parameters: Vec<(String, String)>,
    },
    Destination {
        name: Name,
        function: Option<String>,
        inbound_queue: Option<QueueName>,
    },
    /// Its unit only passes the document to the child's first step.
    Pipeline(Name),
}

#[derive(Debug)]
pub struct Rule {
    pub path: Selector,
    pub one_of: Vec<String>,
    pub message: Option<Selector>,
}

/// What came back from a step.
pub enum Reply {
    Nothing,
    Documents(Vec<Bytes>),
}

/// A JSON string stands for its text, and any other JSON for itself.
pub fn document_of(json: &RawValue) -> Bytes {
    serde_json::from_str(json.get()).unwrap_or_else(|_| json.to_string()).into()
}

/// An operator's edit of a step's unit, whose `args` may be the document in JSON.
pub fn as_document(call: &Call) -> Call {
    let json = serde_json::from_slice::<&RawValue>(&call.args).ok().filter(|_| call.form != Form::Raw);
    Call { function: call.function.clone(), form: Form::Raw, args: json.map_or(call.args.clone(), document_of) }
}

fn bad(why: impl std::fmt::Display) -> Error {
    Code::BadArguments.because(why.to_string())
}

impl Step {
    pub fn route(&self) -> Route {
        if let Work::Destination { name, .. } = &self.work { Some(name.clone()) } else { None }
    }

    /// What the name of each of its queues starts with. The document's key follows.
    pub fn queue_stem(&self) -> String {
        format!("{}.{}:", self.place.pipeline, self.place.step)
    }

    fn function(&self) -> &str {
        match &self.work {
            Work::Function { name, .. } | Work::Destination { function: Some(name), .. } => name,
            Work::Xslt { .. } => TRANSFORM,
            Work::Destination { function: None, .. } | Work::Pipeline(_) => &self.place.step,
        }
    }

    /// The unit keeps the document alone. The call is made when it runs, so that a retry gets a corrected step.
    pub fn draft(&self, passage: Passage, document: Bytes) -> Result<Draft> {
        let inbound_queue =
            if let Work::Destination { inbound_queue, .. } = &self.work { inbound_queue } else { &None };
        Ok(Draft {
            calls: vec![Call { function: self.function().into(), form: Form::Raw, args: document }],
            queues: vec![(self.queue_stem() + &passage.key).parse()?],
            destinations: self.route().into_iter().collect(),
            inbound_queues: inbound_queue.iter().cloned().collect(),
            on_failure: self.on_failure,
            passage: Some(Box::new(passage)),
            ..Draft::default()
        })
    }

    /// The arguments after the document, for a step that runs here.
    fn other_args(&self) -> Option<Value> {
        match &self.work {
            Work::Function { args, .. } => Some(args.clone().into()),
            Work::Xslt { row, parameters, .. } => Some(json!({"stylesheet": row, "parameters": parameters})),
            Work::Destination { .. } | Work::Pipeline(_) => None,
        }
    }

    /// `None` for a step that runs no function here.
    pub fn call(&self, document: &Bytes, modules: &Modules) -> Result<Option<Call>> {
        let Some(others) = self.other_args() else { return Ok(None) };
        let signature = modules.resolve(self.function())?.signature;
        let call = |form, args| Ok(Some(Call { function: self.function().into(), form, args }));
        let Some(first) = signature.params.first() else { return call(Form::Json, others.to_string().into()) };
        let as_text = || text::decode(document, None).map_err(|why| bad(why).at("the document"));
        let others = others.to_string();
        let is_alone = others == "{}" && signature.takes_raw_body();
        let value = match first.ty {
            Type::Bytes if is_alone => return call(Form::Raw, document.clone()),
            Type::String if is_alone => return call(Form::Raw, as_text()?.into_owned().into()),
            Type::Bytes => json!(BASE64.encode(document)).to_string(),
            Type::String => serde_json::to_string(&as_text()?).map_err(bad)?,
            _ => match serde_json::from_slice::<&RawValue>(without_bom(document)) {
                Ok(json) => json.get().into(),
                Err(error) => {
                    refuse!(BadArguments, "`{}` takes JSON, which the document is not: {error}", self.function())
                }
            },
        };
        let comma = if others == "{}" { "" } else { "," };
        call(Form::Json, format!("{{{}:{value}{comma}{}", json!(first.name), &others[1..]).into())
    }

    /// Checks that the function exists, and takes `args` after a document.
    pub fn check_function(&self, modules: &Modules, limits: &Limits) -> Result<()> {
        let check = || {
            if self.other_args().is_none() {
                return Ok(());
            }
            let signature = modules.resolve(self.function())?.signature;
            let example =
                signature.params.first().map(|first| signature.example()[&*snake_case(&first.name)].to_string());
            self.call(&example.unwrap_or_default().into(), modules)?.map_or(Ok(()), |call| modules.check(&call, limits))
        };
        check().map_err(at_line(self.line))
    }

    pub fn mistake(&self, error: Error) -> Error {
        at_line(self.line)(error)
    }

    /// The documents for the next step, or why `commit_if` backs this one out.
    pub fn verdict(&self, input: Bytes, reply: Reply) -> Result<Vec<Bytes>, String> {
        if let Some(rule) = &self.commit_if {
            match &reply {
                Reply::Documents(replies) if !replies.is_empty() => {
                    replies.iter().try_for_each(|reply| rule.judge(reply))?
                }
                _ => return Err(format!("there is no reply in which `commit_if` could look for {}", rule.path)),
            }
        }
        Ok(match reply {
            Reply::Documents(documents) if !self.passes_input => documents,
            _ => vec![input],
        })
    }
}

impl Rule {
    fn judge(&self, reply: &[u8]) -> Result<(), String> {
        let unreadable = |why| format!("`commit_if` cannot read the reply: {why}");
        let reply = text::decode(reply, None).map_err(unreadable)?;
        let found = self.path.select(&reply).map_err(unreadable)?;
        if found.as_ref().is_some_and(|found| self.one_of.contains(found)) {
            return Ok(());
        }
        let finding = found.map_or("missing".into(), |found| format!("{:?}", shorten(&found, 100)));
        let rule = format!("{} is {finding}, and must be one of {:?}", self.path, self.one_of);
        Err(match self.message.as_ref().and_then(|path| path.select(&reply).ok()?) {
            Some(message) => format!("{} ({rule})", shorten(&message, 2000)),
            None => rule,
        })
    }
}

impl Reply {
    /// From a unit's results. A list splits the document, and an empty one or `none` drops it.
    pub fn of_function(result: Option<&Type>, results: &[u8], limits: &Limits) -> Result<Self> {
        let ty = match result {
            Some(Type::Result(cases)) => cases[0].payload.as_ref(),
            plain => plain,
        };
        let Some(ty) = ty else { return Ok(Self::Nothing) };
        let [value]: [&RawValue; 1] = serde_json::from_slice(results).map_err(bad)?;
        let (ty, values) = match ty {
            Type::List(item) => (&**item, serde_json::from_str(value.get()).map_err(bad)?),
            Type::Option(inner) => (&**inner, Vec::from_iter(Some(value).filter(|value| value.get() != "null"))),
            ty => (ty, vec![value]),
        };
        at_most(values.len(), "documents", "enqueued_by_unit", limits.enqueued_by_unit)?;
        let document = |value: &RawValue| {
            let text = || serde_json::from_str::<String>(value.get()).map_err(bad);
            Ok(match ty {
                Type::String => text()?.into(),
                Type::Bytes => BASE64.decode(text()?).map_err(bad)?.into(),
                _ => Bytes::copy_from_slice(value.get().as_bytes()),
            })
        };
        values.into_iter().map(document).collect::<Result<_>>().map(Self::Documents)
    }

    /// From results whose type is not known here.
    pub fn of_json(results: Option<&[u8]>) -> Self {
        let results = results.and_then(|results| serde_json::from_slice::<[Option<&RawValue>; 1]>(results).ok());
        results.and_then(|[value]| value).map_or(Self::Nothing, |value| Self::of_body(document_of(value)))
    }

    pub fn of_body(body: Bytes) -> Self {
        if body.is_empty() { Self::Nothing } else { Self::Documents(vec![body]) }
    }
}
