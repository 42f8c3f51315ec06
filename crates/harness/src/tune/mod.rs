//! Chooses each tuned layout's indexes and spellings by building the candidates and measuring them.
//!
//! The search runs on scratch copies of a sample, so it leaves no trace in the tables that are reported,
//! and what it chose on is measured again there.

mod margins;
mod probe;
mod search;

use std::sync::Arc;
use std::time::Instant;

use itertools::Itertools;
use persistbench_model::{Dataset, Operation, Sizing};
use persistbench_record::{Attempt, Tuning};
use persistbench_store::{Host, Progress, Result, Store, TrialCost};

use self::probe::{Depth, Prober};
use self::search::Search;
use crate::effort::Effort;
use crate::survey::Survey;
use crate::trial::REWRITTEN_SHARE;

const WRITE_CASES: usize = 11;

/// After this, `host` loads its tuned layouts as they were found best.
pub async fn tune(
    host: &dyn Host,
    dataset: &Dataset,
    operations: &[&Operation],
    effort: Effort,
    progress: &dyn Progress,
) -> Result<Vec<Tuning>> {
    let mut tunings: Vec<Tuning> = Vec::new();
    for trials in
        [TrialCost::High, TrialCost::Low].into_iter().filter(|trials| host.has_layouts_to_tune(*trials))
    {
        let sample = Arc::new(dataset.resized(Sizing::Total(effort.search_sample(dataset, trials)))?);
        let cases = |operation: &Operation| {
            if operation.as_query().is_some() { effort.skewed_probe_cases } else { WRITE_CASES }
        };
        let survey = Survey::take(
            &sample,
            &operations.iter().map(|operation| (*operation, cases(operation))).collect_vec(),
        )?;
        let scale = dataset.total() as f64 / sample.total().max(1) as f64;
        for scratch in host.rehearse(trials, &sample, REWRITTEN_SHARE).await? {
            let (started, layout) = (Instant::now(), scratch.store().key().layout);
            progress.stage(&format!("tuning {layout}"), None);
            let prober = Prober { dataset: &sample, store: scratch.store(), effort };
            let base = scratch.base().and_then(|base| tunings.iter().find(|tuning| tuning.layout == base));
            let found = Search::new(&*scratch, prober, operations, &survey.cases, scale).run(base).await?;
            tunings.push(Tuning {
                layout,
                sample_aggregates: sample.total(),
                search_s: started.elapsed().as_secs_f64(),
                ..found
            });
        }
        host.unload().await?;
    }
    Ok(tunings)
}

/// At full size the planner may choose otherwise. An index that no plan uses there is dropped.
pub(crate) async fn confirm(
    store: &dyn Store,
    tuning: &mut Tuning,
    dataset: &Dataset,
    operations: &[&Operation],
    survey: &Survey,
    effort: Effort,
) -> Result<()> {
    let is_served = |operation: &Operation| {
        tuning.attempts.iter().any(|attempt| {
            attempt.turned_down.is_none() && attempt.operation.as_ref() == Some(&operation.name)
        })
    };
    let mut used = Vec::new();
    for (operation, cases) in operations
        .iter()
        .zip(&survey.cases)
        .filter(|(operation, _)| tuning.sample_aggregates < dataset.total() && is_served(operation))
    {
        let probe = Prober { dataset, store, effort }
            .probe(operation, cases, &*store.prepare(operation)?, Depth::TimesAndPlans)
            .await?;
        used.extend(probe.into_iter().flat_map(|probe| probe.indexes));
    }
    if tuning.sample_aggregates == dataset.total() {
        used.extend(
            tuning
                .attempts
                .iter()
                .filter(|attempt| attempt.turned_down.is_none())
                .flat_map(|attempt| attempt.indexes.clone()),
        );
    }
    for (index, why) in store.keep_only(&used).await? {
        tuning.predicates.iter_mut().for_each(|predicate| predicate.served_by.retain(|name| *name != index));
        let holds =
            |attempt: &&mut Attempt| attempt.turned_down.is_none() && attempt.indexes.contains(&index);
        let mut dropped = None;
        for kept in tuning.attempts.iter_mut().filter(holds) {
            if kept.indexes.len() == 1 {
                kept.turned_down = Some(why.clone());
                continue;
            }
            kept.indexes.retain(|name| *name != index);
            let ddl = kept
                .ddl
                .extract_if(.., |statement| statement.split([' ', '\n', '"']).contains(&index.as_str()))
                .collect();
            dropped = Some(Attempt {
                ddl,
                indexes: vec![index.clone()],
                turned_down: Some(why.clone()),
                effects: vec![],
                ..kept.clone()
            });
        }
        tuning.attempts.extend(dropped);
    }
    Ok(())
}
