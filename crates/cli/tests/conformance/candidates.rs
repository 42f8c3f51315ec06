//! The tuned forms and the remedies: not only what a search would keep, but every candidate.

use std::sync::Arc;

use itertools::Itertools;
use persistbench_harness::{Referee, Survey};
use persistbench_model::{Dataset, Sizing};
use persistbench_postgres::{Layout, PgHost};
use persistbench_store::{AggregateKey, Candidate, Host, SpellingId, Store, StoreError, TrialCost, Tunable};

use crate::support::{Fixture, database};
use crate::{check, is_excused, survey};

/// By operation.
type Candidates = Vec<Vec<Candidate>>;

async fn check_all(
    scratch: &dyn Tunable,
    candidates: &Candidates,
    dataset: &Dataset,
    survey: &Survey,
    context: &str,
) {
    for ((operation, cases), own) in dataset.scenario.operations.iter().zip(&survey.cases).zip(candidates) {
        let spellings = own.iter().map(|candidate| candidate.spelling).chain([SpellingId::default()]);
        for spelling in spellings.unique_by(|spelling| spelling.0) {
            let prepared = scratch.prepare_as(operation, spelling);
            check(
                Referee { dataset, operation, store: scratch.store(), prepared: &*prepared },
                cases,
                &survey.bystanders,
                context,
            )
            .await;
        }
    }
}

/// The checks expect every aggregate at version 1.
async fn reset_versions(store: &dyn Store, keys: &[AggregateKey]) {
    let stored =
        store.fetch(keys).await.unwrap().into_iter().map(|stored| (stored.key(), stored.value)).collect_vec();
    store.put(&stored.iter().map(|(key, value)| (key, Some(value))).collect_vec()).await.unwrap();
}

pub async fn conform_tuned(scenario: &str, data: &str, context: &str) -> usize {
    let fixture = Fixture::sized(scenario, data, Sizing::AtMost(60));
    let layouts = crate::layouts(&fixture).iter().map(Layout::tuned).chain(Layout::remedies()).collect_vec();
    let database = database().await;
    let host = PgHost::new(&database, fixture.mappings(&layouts), true, Arc::new(()));
    conform_candidates(&host, fixture, usize::MAX, context).await
}

/// Builds every candidate of every operation, and makes some writes, so that anything derived from the
/// data could go stale. Then checks each operation in each spelling. Gives the number of candidates.
pub async fn conform_candidates(
    host: &dyn Host,
    fixture: Fixture,
    most_parts: usize,
    context: &str,
) -> usize {
    let mut scratches = Vec::new();
    for trials in [TrialCost::High, TrialCost::Low] {
        scratches.extend(host.rehearse(trials, &fixture.dataset, 0.0).await.unwrap());
    }
    let mut dataset = Arc::into_inner(fixture.dataset).unwrap();
    let operations = dataset.scenario.operations.clone();
    let mut offered: Vec<Candidates> = Vec::new();
    for scratch in &scratches {
        let mut candidates = operations.iter().map(|operation| scratch.candidates(operation)).collect_vec();
        if !crate::support::has_icu().await {
            let lowers = |candidate: &Candidate| {
                candidate.parts.iter().any(|part| part.ddl.concat().contains("und-x-icu"))
            };
            candidates.iter_mut().for_each(|own| own.retain(|candidate| !lowers(candidate)));
        }
        let parts = candidates
            .iter()
            .flatten()
            .flat_map(|candidate| &candidate.parts)
            .unique_by(|part| &part.name)
            .take(most_parts)
            .collect_vec();
        if let Err(why) = scratch.arrange(&parts).await {
            let ddl = parts.iter().flat_map(|part| &part.ddl).join(";\n");
            panic!("{}: {why}\n{ddl}\n{context}", scratch.store().key());
        }
        offered.push(candidates);
    }
    for (index, operation) in
        operations.iter().enumerate().filter(|(_, operation)| operation.as_query().is_none()).take(6)
    {
        let Ok(survey) = Survey::take(&dataset, &[(operation, 1)]) else { continue };
        let case = survey.cases[0].iter().next().unwrap();
        for (scratch, candidates) in scratches.iter().zip(&offered) {
            let prepared = scratch.prepare_as(
                operation,
                candidates[index].last().map_or(SpellingId::default(), |candidate| candidate.spelling),
            );
            let referee =
                Referee { dataset: &dataset, operation, store: scratch.store(), prepared: &*prepared };
            match referee.apply(case).await {
                Err(StoreError::Unsupported(why)) if is_excused(scratch.store(), &why) => {
                    let after = case.touched.iter().map(|touched| (&touched.key, touched.after.as_ref()));
                    scratch.store().put(&after.collect_vec()).await.unwrap()
                }
                applied => drop(applied.unwrap()),
            }
            reset_versions(
                scratch.store(),
                &case.touched.iter().map(|touched| touched.key.clone()).collect_vec(),
            )
            .await;
        }
        case.amend(&mut dataset);
        dataset.retire_serials(survey.serials);
    }
    let survey = survey(&dataset, context);
    for (scratch, candidates) in scratches.iter().zip(&offered) {
        check_all(&**scratch, candidates, &dataset, &survey, context).await;
    }
    host.unload().await.unwrap();
    offered.iter().flatten().flatten().count()
}
