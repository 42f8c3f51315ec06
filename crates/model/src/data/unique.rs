//! Makes generated data obey `[unique]` rules: an aggregate that would break one is drawn again.
//!
//! One pass finds the attempt that each aggregate needs. After it they are independent again.

use std::collections::{HashMap, HashSet};

use super::survey::fingerprint;
use super::{Batch, Dataset};
use crate::eval::{Evaluator, Instances};
use crate::problem::{InputError, Problem};
use crate::scenario::Scenario;
use crate::value::Value;
use crate::workload::UniqueRule;

/// Attempts past the first, by aggregate type and index.
pub(super) type Attempts = HashMap<(usize, u64), u32>;

const SPARE_ATTEMPTS: u64 = 20_000;
const ATTEMPTS_PER_AGGREGATE: u64 = 25;

/// A rule's number, and a fingerprint of it together with one instance's key.
type Key = (usize, u128);

/// Reads the keys of every rule from aggregates.
pub(super) struct Keys<'a> {
    scenario: &'a Scenario,
    rules: Vec<(&'a UniqueRule, Instances<'a>)>,
}

impl<'a> Keys<'a> {
    pub fn of(scenario: &'a Scenario) -> Keys<'a> {
        let rules =
            scenario.unique_rules.iter().map(|rule| (rule, Instances::of(&scenario.model, rule.entity)));
        Keys { scenario, rules: rules.collect() }
    }

    /// The types that a rule reaches.
    pub fn aggregates(&self) -> impl Iterator<Item = usize> {
        (0..self.scenario.model.aggregates.len())
            .filter(|aggregate| self.rules.iter().any(|(_, instances)| instances.sit_in(*aggregate)))
    }

    fn in_aggregate(&self, aggregate: usize, value: &Value) -> Result<Vec<Key>, InputError> {
        let (evaluator, mut keys) = (Evaluator::at(&self.scenario.model, self.scenario.now), Vec::new());
        for (number, (rule, instances)) in self.rules.iter().enumerate() {
            let walked = instances.each(aggregate, value, &mut |scope| {
                keys.extend(rule.key(&evaluator, scope)?.map(|key| (number, fingerprint(&(number, key)))));
                Ok(())
            });
            walked.map_err(|error| rule.fault(self.scenario, &error))?;
        }
        Ok(keys)
    }

    /// With the number of each aggregate.
    pub fn in_batch(&self, batch: &Batch) -> Result<Vec<(u64, Vec<Key>)>, InputError> {
        batch
            .numbered()
            .map(|(index, value)| Ok((index, self.in_aggregate(batch.aggregate, value)?)))
            .collect()
    }
}

pub(super) fn find_attempts(dataset: &Dataset) -> Result<Attempts, InputError> {
    let (scenario, keys) = (&dataset.scenario, Keys::of(&dataset.scenario));
    let mut attempts = Attempts::new();
    let mut taken = HashSet::new();
    let mut budget = SPARE_ATTEMPTS + ATTEMPTS_PER_AGGREGATE * dataset.total();
    let mut ruled: Vec<_> = keys.aggregates().collect();
    // Real data stays as it is, so it goes first and the rest makes way.
    ruled.sort_by_key(|aggregate| !dataset.is_from_file(*aggregate));
    for aggregate in ruled {
        dataset.scan(
            aggregate,
            |batch| keys.in_batch(&batch),
            |batch| {
                for (index, mut wanted) in batch? {
                    let mut attempt = 0;
                    while let Some(rule) =
                        conflict(&wanted, &taken).filter(|_| !dataset.is_from_file(aggregate))
                    {
                        budget = budget.checked_sub(1).ok_or_else(|| {
                            let message = "cannot generate enough different values to obey this rule; \
                                       raise `distinct`, widen `range`, or mark a field `unique = true`";
                            scenario
                                .source
                                .locate(Problem::new(scenario.unique_rules[rule].span.clone(), message))
                        })?;
                        attempt += 1;
                        attempts.insert((aggregate, index), attempt);
                        let mut run = dataset.generator.run(aggregate, index, attempt);
                        let redrawn = run.object(scenario.model.aggregates[aggregate], None, &[]);
                        if run.stays_in_bounds() {
                            wanted = keys.in_aggregate(aggregate, &redrawn)?;
                        }
                    }
                    taken.extend(wanted.into_iter().map(|(_, key)| key));
                }
                Ok::<_, InputError>(())
            },
        )?;
    }
    Ok(attempts)
}

/// The first rule that these keys break, among themselves or with those taken.
fn conflict(keys: &[Key], taken: &HashSet<u128>) -> Option<usize> {
    let mut own = HashSet::new();
    keys.iter().find(|(_, key)| taken.contains(key) || !own.insert(*key)).map(|(rule, _)| *rule)
}
