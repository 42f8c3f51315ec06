//! One suite for every layout, on a real server.

#![allow(clippy::unwrap_used)]

mod broken;
mod cases;
mod properties;
mod random;
#[path = "../support/mod.rs"]
mod support;

use std::sync::Arc;

use persistbench_harness::{Referee, Stop, Survey};
use persistbench_model::Operation;
use persistbench_postgres::{FetchShape, Layout, Spelling, statements};
use persistbench_store::{Store, StoreError};
use support::Fixture;

const EXECUTIONS: usize = 3;

/// Checks every operation on every layout, in every spelling, against the evaluator. Gives how many
/// executions returned or changed something.
async fn conform(fixture: &Fixture, context: &str) -> usize {
    let dataset = &fixture.dataset;
    let operations: Vec<(&Operation, usize)> =
        dataset.scenario.operations.iter().map(|operation| (operation, EXECUTIONS)).collect();
    let survey = Survey::take(dataset, &operations).unwrap_or_else(|error| panic!("{error}\n{context}"));
    let (database, mappings) = (support::database().await, fixture.mappings(&Layout::main()));
    let stores = database
        .load(dataset, &mappings, 0.1, Arc::new(()))
        .await
        .unwrap_or_else(|error| panic!("{error}\n{context}"));
    for (store, mapping) in stores.iter().zip(&mappings) {
        for ((operation, _), cases) in operations.iter().zip(&survey.cases) {
            let shapes = if operation.as_query().is_some() {
                vec![Some(FetchShape::Nested), Some(FetchShape::PerTable)]
            } else {
                vec![None]
            };
            for spelling in shapes.into_iter().map(|shape| Spelling { shape }) {
                let prepared = store.prepare_spelled(operation, &spelling);
                let referee = Referee { dataset, operation, store, prepared: &*prepared };
                let played = async {
                    for case in cases.iter() {
                        referee.time(&[case]).await?;
                    }
                    if operation.as_query().is_none() {
                        referee.check_untouched(&survey.bystanders).await?;
                    }
                    Ok(())
                };
                let why = match played.await {
                    // A server without ICU cannot lower text.
                    Ok(()) | Err(Stop::Store(StoreError::Unsupported(_))) => continue,
                    Err(Stop::Wrong(mismatch)) => mismatch.to_string(),
                    Err(Stop::Store(error)) => error.to_string(),
                };
                let sql = statements(dataset.model(), mapping, operation);
                panic!(
                    "{} on {} with {spelling:?}: {why}\n{}\n{sql}\n{context}",
                    operation.name,
                    store.key(),
                    operation.definition
                );
            }
        }
    }
    database.unload(&mappings).await.unwrap();
    survey
        .cases
        .iter()
        .flat_map(|cases| cases.iter())
        .filter(|case| !case.rows.is_empty() || case.changed > 0)
        .count()
}
