//! Makes generated data obey `[unique]` rules: an aggregate that would break one is drawn again.
//!
//! One pass finds the attempt that each aggregate needs. After it they are independent again.

use std::collections::{HashMap, HashSet};

use super::Dataset;
use super::survey::fingerprint;
use crate::eval::{Evaluator, Instances};
use crate::problem::{InputError, Problem};
use crate::value::Value;

/// Attempts past the first, by aggregate type and index.
pub(super) type Attempts = HashMap<(usize, u64), u32>;

const SPARE_ATTEMPTS: u64 = 20_000;
const ATTEMPTS_PER_AGGREGATE: u64 = 25;

pub(super) fn find_attempts(dataset: &Dataset) -> Result<Attempts, InputError> {
    let scenario = &dataset.scenario;
    let evaluator = Evaluator::at(&scenario.model, scenario.now);
    let rules: Vec<_> = (scenario.unique_rules.iter())
        .map(|rule| (rule, Instances::of(&scenario.model, rule.entity)))
        .collect();
    let keys = |aggregate: usize, value: &Value| {
        let mut keys = Vec::new();
        for (number, (rule, instances)) in rules.iter().enumerate() {
            let walked = instances.each(aggregate, value, &mut |scope| {
                keys.extend(rule.key(&evaluator, scope)?.map(|key| (number, fingerprint(&(number, key)))));
                Ok(())
            });
            walked.map_err(|error| rule.fault(scenario, &error))?;
        }
        Ok::<_, InputError>(keys)
    };
    let mut attempts = Attempts::new();
    let mut taken = HashSet::new();
    let mut budget = SPARE_ATTEMPTS + ATTEMPTS_PER_AGGREGATE * dataset.total();
    let mut ruled: Vec<_> = (0..dataset.counts.len())
        .filter(|aggregate| rules.iter().any(|(_, instances)| instances.sit_in(*aggregate)))
        .collect();
    // Real data stays as it is, so it goes first and the rest makes way.
    ruled.sort_by_key(|aggregate| !dataset.is_from_file(*aggregate));
    for aggregate in ruled {
        let first_keys = |batch: super::Batch| {
            batch.numbered().map(|(index, value)| Ok((index, keys(aggregate, value)?))).collect()
        };
        dataset.scan(aggregate, first_keys, |batch: Result<Vec<_>, InputError>| {
            for (index, mut wanted) in batch? {
                let mut attempt = 0;
                while let Some(rule) = conflict(&wanted, &taken).filter(|_| !dataset.is_from_file(aggregate))
                {
                    budget = budget.checked_sub(1).ok_or_else(|| {
                        let message = "cannot generate enough different values to obey this rule; \
                                       raise `distinct`, widen `range`, or mark a field `unique = true`";
                        scenario.source.locate(Problem::new(rules[rule].0.span.clone(), message))
                    })?;
                    attempt += 1;
                    attempts.insert((aggregate, index), attempt);
                    let mut run = dataset.generator.run(aggregate, index, attempt);
                    let redrawn = run.object(scenario.model.aggregates[aggregate], None, &[]);
                    if run.stays_in_bounds() {
                        wanted = keys(aggregate, &redrawn)?;
                    }
                }
                taken.extend(wanted.into_iter().map(|(_, key)| key));
            }
            Ok::<_, InputError>(())
        })?;
    }
    Ok(attempts)
}

/// The first rule that these keys break, among themselves or with those taken.
fn conflict(keys: &[(usize, u128)], taken: &HashSet<u128>) -> Option<usize> {
    let mut own = HashSet::new();
    keys.iter().find(|(_, key)| taken.contains(key) || !own.insert(*key)).map(|(rule, _)| *rule)
}
