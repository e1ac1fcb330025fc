//! Runs a pipeline's step: makes its call of the document, and judges the reply before anything commits.

use std::sync::Arc;

use bytes::Bytes;

use super::{Sandbox, Tenancy, run::Kept};
use crate::{
    engine::{Failure, Halt, Report, Run, Transaction},
    model::call::Call,
    pipeline::{Reply, Step},
};

impl Sandbox {
    pub(super) async fn run_step(&self, step: &Step, run: &Run, tenancy: Arc<dyn Tenancy>) -> (Report, Kept) {
        let document = &run.calls[0].args;
        let without_guest =
            |outcome| (Report { outcome, versions: Default::default(), log: Vec::new() }, Kept::default());
        let call = match step.call(document, &run.modules) {
            Ok(Some(call)) => call,
            Ok(None) => {
                let mut transaction = Transaction::new(run);
                transaction.handed_on.push(document.clone());
                return without_guest(Ok((transaction, Bytes::from_static(b"[null]"))));
            }
            Err(error) => return without_guest(Err(error.into())),
        };
        let inner = Arc::new(Run { calls: vec![call.clone()], ..run.clone() });
        let (report, kept) = self.run_with_room(inner, tenancy).await;
        let outcome = report.outcome.and_then(|(mut transaction, results)| {
            transaction.handed_on = judge(step, run, &call, &results)?;
            Ok((transaction, results))
        });
        (Report { outcome, ..report }, kept)
    }
}

fn judge(step: &Step, run: &Run, call: &Call, results: &[u8]) -> Result<Vec<Bytes>, Halt> {
    let result = run.modules.resolve(&call.function)?.signature.result.as_ref();
    let reply = Reply::of_function(result, results, &run.limits)?;
    step.verdict(run.calls[0].args.clone(), reply).map_err(|rejection| Halt::Failed(Failure::retry(rejection)))
}
