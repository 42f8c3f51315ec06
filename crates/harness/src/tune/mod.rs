//! Chooses each tuned layout's indexes and spellings by building the candidates and measuring them.
//!
//! The search runs on scratch copies of a sample, so it leaves no trace in the tables that are reported,
//! and what it chose on is measured again there.

mod probe;
mod search;

use std::sync::Arc;
use std::time::Instant;

use itertools::Itertools;
use persistbench_model::{Dataset, Operation, Sizing};
use persistbench_record::Tuning;
use persistbench_store::{Host, Progress, Result, Store};

use self::probe::Prober;
use self::search::Search;
use crate::effort::Effort;
use crate::survey::Survey;
use crate::trial::REWRITTEN_SHARE;

const CASES: usize = 16;

/// After this, `host` loads its tuned layouts as they were found best.
pub async fn tune(
    host: &dyn Host,
    dataset: &Dataset,
    operations: &[&Operation],
    effort: Effort,
    progress: &dyn Progress,
) -> Result<Vec<Tuning>> {
    if !host.has_layouts_to_tune() {
        return Ok(vec![]);
    }
    let sample = Arc::new(Dataset::new(
        dataset.scenario.clone(),
        Sizing::Total(effort.search_sample(dataset.total())),
    )?);
    let scratches = host.rehearse(&sample, REWRITTEN_SHARE).await?;
    let survey =
        Survey::take(&sample, &operations.iter().map(|operation| (*operation, CASES)).collect_vec())?;
    let scale = dataset.total() as f64 / sample.total().max(1) as f64;
    let mut tunings = Vec::new();
    for scratch in &scratches {
        let (started, layout) = (Instant::now(), scratch.store().key().layout);
        progress.stage(&format!("tuning {layout}"), None);
        let prober = Prober { dataset: &sample, store: scratch.store(), effort };
        let found = Search::new(&**scratch, prober, operations, &survey.cases, scale).run().await?;
        tunings.push(Tuning {
            layout,
            sample_aggregates: sample.total(),
            search_s: started.elapsed().as_secs_f64(),
            ..found
        });
    }
    drop(scratches);
    host.unload().await?;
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
    for (operation, cases) in
        operations.iter().zip(&survey.cases).filter(|(operation, _)| is_served(operation))
    {
        let probe = Prober { dataset, store, effort }
            .probe(operation, cases, &*store.prepare(operation)?, true)
            .await?;
        used.extend(probe.into_iter().flat_map(|probe| probe.indexes));
    }
    for (index, why) in store.keep_only(&used).await? {
        tuning.predicates.iter_mut().for_each(|predicate| predicate.served_by.retain(|name| *name != index));
        let holder = tuning
            .attempts
            .iter()
            .position(|attempt| attempt.turned_down.is_none() && attempt.indexes.contains(&index));
        let Some(kept) = holder.map(|holder| &mut tuning.attempts[holder]) else { continue };
        kept.indexes.retain(|name| *name != index);
        let ddl =
            kept.ddl.extract_if(.., |statement| statement.contains(&format!("INDEX {index}"))).collect();
        let dropped = persistbench_record::Attempt {
            ddl,
            indexes: vec![index],
            turned_down: Some(why),
            effects: vec![],
            ..kept.clone()
        };
        tuning.attempts.push(dropped);
    }
    Ok(())
}
