//! Parameters for an operation's executions, taken from the data so that they find something.
//!
//! Every instance gets a seeded priority and those with the lowest are kept. That is a draw without
//! replacement which parallel parts of a scan can make on their own and merge.

mod favoured;
mod witness;

use std::sync::atomic::{AtomicU64, Ordering};

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rand::SeedableRng;
use rand::seq::IndexedRandom;

use self::favoured::Leaders;
use self::witness::{Witness, probes};
use crate::data::{Batch, Dataset, Referents};
use crate::eval::{EvalError, Evaluator, Instances, Novelty, Scope};
use crate::expr::{CompareOp, Expr, ExprKind};
use crate::generate::{Random, mix, mix_text};
use crate::model::ScalarType;
use crate::problem::InputError;
use crate::scenario::Scenario;
use crate::value::Value;
use crate::workload::{Action, Arguments, Change, Operation, ParameterSource, Remove};

/// The share of a field's values that two bounds on it span.
const RANGE_SHARE: f64 = 0.01;
/// Enough to place such a range.
const MIN_SAMPLE: usize = 1000;
/// Set in the priority of an instance that fails the rest of the condition. Such near misses are used
/// only if none meets it: a search for a real value that finds nothing still does work, and one for null
/// would be planned away.
const NEAR_MISS: u64 = 1 << 63;

fn removal(action: &Action) -> Option<&Remove> {
    match action {
        Action::Write(write) if let Change::Update(update) = &write.change => update.remove.as_ref(),
        _ => None,
    }
}

/// Every part of the conditions that parameters are drawn for.
fn condition_parts(action: &Action) -> Vec<&Expr> {
    let filter = match action {
        Action::Query(query) => &query.filter,
        Action::Write(write) => &write.filter,
    };
    let mut parts: Vec<_> = filter.iter().chain(removal(action).map(|remove| &remove.matching)).collect();
    let mut next = 0;
    while let Some(part) = parts.get(next) {
        parts.extend(part.children());
        next += 1;
    }
    parts
}

/// The parameters that can take their values from the data.
pub(crate) fn drawable(action: &Action) -> Vec<usize> {
    condition_parts(action).into_iter().flat_map(probes).map(|probe| probe.parameter).collect()
}

/// What one instance has for each parameter.
#[derive(Clone)]
struct Offer {
    priority: u64,
    values: Vec<Value>,
    /// In the order that `pick` gives.
    sort_keys: Vec<Value>,
}

/// Instances drawn so far.
#[derive(Default)]
pub struct Sample {
    even: Vec<Offer>,
    leaders: Leaders,
}

pub struct Sampler<'a> {
    scenario: &'a Scenario,
    referents: &'a Referents,
    operation: &'a Operation,
    /// `None` where no parameter needs the data.
    instances: Option<Instances<'a>>,
    seed: u64,
    size: usize,
    /// Priorities above this can no longer make the sample.
    cutoff: AtomicU64,
}

impl<'a> Sampler<'a> {
    /// For up to `executions` executions.
    pub fn new(dataset: &'a Dataset, operation: &'a Operation, executions: usize) -> Sampler<'a> {
        let scenario = &*dataset.scenario;
        let needs_data =
            operation.parameters.iter().any(|parameter| parameter.source == ParameterSource::Data);
        let instances = operation
            .selection()
            .filter(|_| needs_data)
            .map(|(entity, _)| Instances::of(&scenario.model, entity).ranged_over_by(operation.as_query()));
        let seed = mix_text(mix(scenario.seed, dataset.amendments()), &operation.name);
        Sampler {
            scenario,
            referents: dataset.referents(),
            operation,
            instances,
            seed,
            size: executions.max(MIN_SAMPLE),
            cutoff: u64::MAX.into(),
        }
    }

    pub fn sample(&self, batch: &Batch) -> Result<Sample, EvalError> {
        let mut sample = Sample::default();
        let Some(instances) = &self.instances else { return Ok(sample) };
        let cutoff = self.cutoff.load(Ordering::Relaxed);
        for (index, aggregate) in batch.numbered() {
            let mut priority = mix(mix(self.seed, batch.aggregate as u64), index);
            instances.each(batch.aggregate, aggregate, &mut |instance| {
                priority = mix(priority, 1);
                for rank in [priority >> 1, priority >> 1 | NEAR_MISS] {
                    let may_lead = self.operation.pick.is_some() && rank < NEAR_MISS;
                    if (rank <= cutoff || may_lead)
                        && let Some(offer) = self.offer(instance, rank)?
                    {
                        sample.even.extend((rank <= cutoff).then(|| offer.clone()));
                        if may_lead {
                            sample.leaders.add(offer);
                        }
                        break;
                    }
                }
                Ok(())
            })?;
        }
        Ok(sample)
    }

    fn offer(&self, instance: &Scope, priority: u64) -> Result<Option<Offer>, EvalError> {
        let model = &self.scenario.model;
        let mut witness = Witness {
            evaluator: Evaluator { referents: self.referents, ..Evaluator::at(model, self.scenario.now) },
            random: Random::seed_from_u64(priority),
            lenient: priority >= NEAR_MISS,
            values: vec![Value::Null; self.operation.parameters.len()],
        };
        if let Some((_, Some(filter))) = self.operation.selection()
            && !witness.could_be(true, filter, instance)?
        {
            return Ok(None);
        }
        if let Some(remove) = removal(&self.operation.action) {
            let found = instance.with_holder(model, &remove.list, |holder, field| {
                witness.one_item(&remove.matching, holder, field)
            });
            if found.transpose()? != Some(true) {
                return Ok(None);
            }
        }
        let order = self.operation.pick.iter().flat_map(|pick| &pick.order);
        let sort_keys = order.map(|key| Ok(witness.evaluator.value(&key.expr, instance)?.into_owned()));
        Ok(Some(Offer { priority, sort_keys: sort_keys.collect::<Result<_, _>>()?, values: witness.values }))
    }

    pub fn merge(&self, sample: &mut Sample, part: Sample) {
        if let Some(pick) = &self.operation.pick {
            sample.leaders.merge(pick, part.leaders);
        }
        sample.even.extend(part.even);
        if sample.even.len() >= 2 * self.size {
            self.trim(sample);
        }
    }

    fn trim(&self, sample: &mut Sample) {
        sample.even.sort_by_key(|offer| offer.priority);
        if sample.even.first().is_some_and(|best| best.priority < NEAR_MISS) {
            sample.even.retain(|offer| offer.priority < NEAR_MISS);
            self.cutoff.fetch_min(NEAR_MISS - 1, Ordering::Relaxed);
        }
        if let Some(last) = sample.even.get(self.size) {
            self.cutoff.store(last.priority, Ordering::Relaxed);
            sample.even.truncate(self.size);
        }
    }

    /// Arguments for `executions` executions. Instances repeat only when there are too few.
    pub fn arguments(&self, mut sample: Sample, executions: usize, novelty: &mut Novelty) -> Vec<Arguments> {
        self.trim(&mut sample);
        let parameters = &self.operation.parameters;
        let pools: Vec<Vec<&Value>> = (0..parameters.len())
            .map(|index| {
                sample
                    .even
                    .iter()
                    .map(|offer| &offer.values[index])
                    .filter(|value| !value.is_null())
                    .sorted()
                    .collect()
            })
            .collect();
        let (ranges, alternatives) = (self.ranges(), self.alternatives());
        let mut random = Random::seed_from_u64(self.seed);
        let pick = self.operation.pick.as_ref();
        let favoured = pick.and_then(|pick| sample.leaders.draw(pick, &sample.even, executions, &mut random));
        let mut offers = favoured.as_ref().unwrap_or(&sample.even).iter().map(|offer| &offer.values).cycle();
        let mut one_execution = || {
            let offer = offers.next();
            let mut values = Vec::new();
            for (index, parameter) in parameters.iter().enumerate() {
                let offered = offer
                    .map(|offer| &offer[index])
                    .filter(|value| !value.is_null() && !alternatives.contains(&index));
                let value = match &parameter.source {
                    ParameterSource::Given(given) => given.choose(&mut random).cloned(),
                    ParameterSource::Data => {
                        offered.or_else(|| pools[index].choose(&mut random).copied()).cloned()
                    }
                    ParameterSource::Generated { ty, field } => Some(novelty.value(*ty, *field)),
                };
                values.push(value.unwrap_or_default());
            }
            for &(low, high) in &ranges {
                let pool = &pools[low];
                let span = (pool.len() as f64 * RANGE_SHARE).ceil() as usize;
                let middle = pool.partition_point(|value| **value < values[low]);
                let first = middle.saturating_sub(span / 2).min(pool.len().saturating_sub(span + 1));
                // Among equal values the upper bound moves on to the next, or `>= :a and < :b` would be empty.
                let last = pool.iter().skip(first + span).find(|value| **value > pool[first]).or(pool.last());
                if let (Some(first), Some(last)) = (pool.get(first), last) {
                    (values[low], values[high]) = ((*first).clone(), (*last).clone());
                }
            }
            for (value, parameter) in values.iter_mut().zip(parameters) {
                // A parameter that is compared with fields of two types takes the type of the first.
                *value = match Value::parse(&value.to_string(), parameter.ty) {
                    Ok(typed) if !value.is_null() => typed,
                    _ => stand_in(parameter.ty, self.scenario.now),
                };
            }
            Arguments { values, now: self.scenario.now }
        };
        (0..executions).map(|_| one_execution()).collect()
    }

    /// Pairs of drawn parameters that bound one expression from below and from above.
    fn ranges(&self) -> Vec<(usize, usize)> {
        let bounds: Vec<_> = (condition_parts(&self.operation.action).into_iter().filter_map(Expr::as_bound))
            .filter_map(|(subject, op, bound)| match bound.kind {
                ExprKind::Parameter(index)
                    if self.operation.parameters[index].source == ParameterSource::Data =>
                {
                    Some((subject, op, index))
                }
                _ => None,
            })
            .collect();
        let lows = bounds.iter().filter(|(_, op, _)| matches!(op, CompareOp::Gt | CompareOp::Ge));
        lows.filter_map(|(subject, _, low)| {
            let above = |(other, op, high): &&(&Expr, CompareOp, usize)| {
                other == subject && high != low && matches!(op, CompareOp::Lt | CompareOp::Le)
            };
            bounds.iter().find(above).map(|(_, _, high)| (*low, *high))
        })
        .collect()
    }

    /// In `x in (:a, :b)` and `x = :a or x = :b` the later parameters come from other instances, so that they differ.
    fn alternatives(&self) -> Vec<usize> {
        let choices = condition_parts(&self.operation.action).into_iter().map(|part| match &part.kind {
            ExprKind::In(..) => probes(part),
            ExprKind::Or(branches) => branches.iter().flat_map(probes).collect(),
            _ => vec![],
        });
        choices
            .flat_map(|probes| {
                let pairs = probes.iter().tuple_combinations();
                let repeats = pairs.filter(|(a, b)| a.subject == b.subject && a.parameter != b.parameter);
                repeats.map(|(_, later)| later.parameter).collect::<Vec<_>>()
            })
            .collect()
    }
}

/// For a parameter to which the data offers no value at all.
fn stand_in(ty: ScalarType, now: DateTime<Utc>) -> Value {
    match ty {
        ScalarType::Uuid => Value::Uuid(uuid::Uuid::nil()),
        ScalarType::Bool => Value::Bool(false),
        ScalarType::Date => Value::Date(now.date_naive()),
        ScalarType::Timestamp => Value::Timestamp(now),
        ScalarType::Json => Value::Null,
        _ => Value::parse("0", ty).unwrap_or_default(),
    }
}

/// Arguments for a single execution.
pub fn first_arguments(dataset: &Dataset, operation: &Operation) -> Result<Arguments, InputError> {
    let (sampler, mut sample) = (Sampler::new(dataset, operation, 1), Sample::default());
    dataset.scan_all(
        |batch| sampler.sample(&batch),
        |part| {
            part.map(|part| sampler.merge(&mut sample, part))
                .map_err(|error| dataset.scenario.fault(operation, &error))
        },
    )?;
    Ok(sampler.arguments(sample, 1, &mut Novelty { dataset, serial: 0 }).remove(0))
}
