//! What a write does to an aggregate.

use std::collections::BTreeMap;

use super::{EvalError, Evaluator, Instances, Scope};
use crate::data::Dataset;
use crate::expr::{Anchor, Expr, Path};
use crate::generate::Preset;
use crate::model::{Model, TypeId};
use crate::value::Value;
use crate::workload::{Arguments, Assignment, Change, Update, Write};

/// Makes the objects that writes add, with ids that the data does not hold.
pub struct Novelty<'a> {
    pub dataset: &'a Dataset,
    /// Counts up with each new object. One value always gives the same object.
    pub serial: u64,
}

impl<'a> Novelty<'a> {
    pub(crate) fn next(&mut self, aggregate: usize) -> crate::generate::Run<'a> {
        self.serial += 1;
        self.dataset.fresh(aggregate, self.serial - 1)
    }

    /// A new value of a field that no other decides, such as an entity's id.
    pub fn value(&mut self, ty: TypeId, field: usize) -> Value {
        let model = self.dataset.model();
        let aggregate = model.places_of(ty).first().map_or(0, |place| model.aggregate_of(*place));
        self.next(aggregate).item(&Scope::partial(ty, &[], None), field, &[])
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Applied {
    /// Instances that met the condition.
    pub matched: u64,
    /// `None` once deleted.
    pub after: Option<Value>,
    /// Each appended item, with the id of the instance that got it.
    pub appended: Vec<(Value, Value)>,
}

/// The aggregate that an insert stores.
pub fn new_aggregate(
    novelty: &mut Novelty,
    aggregate: usize,
    with: &[Assignment],
    arguments: &Arguments,
) -> Result<Value, EvalError> {
    let model = novelty.dataset.model();
    let ty = model.aggregates[aggregate];
    let evaluator = Evaluator::new(model, arguments);
    let generated = with_presets(&evaluator, &Scope::root(ty, &Value::Null), with, |presets| {
        novelty.next(aggregate).object(ty, None, presets)
    })?;
    fixed(&evaluator, &Scope::root(ty, &generated), with)
}

/// Applies an update or a delete to one aggregate. `None` if nothing in it matches.
pub fn apply(
    novelty: &mut Novelty,
    write: &Write,
    arguments: &Arguments,
    aggregate: usize,
    before: &Value,
) -> Result<Option<Applied>, EvalError> {
    let mut evaluator = Evaluator::new(novelty.dataset.model(), arguments);
    if write.filter.as_ref().is_some_and(Expr::crosses_a_reference) {
        evaluator.referents = novelty.dataset.referents();
    }
    let mut edits = Edits::default();
    let mut matched = 0;
    Instances::of(evaluator.model, write.entity).each(aggregate, before, &mut |instance| {
        if evaluator.admits(write.filter.as_ref(), instance)? {
            matched += 1;
            if let Change::Update(update) = &write.change {
                edits.gather(&evaluator, update, instance, |holder, field, presets| {
                    novelty.next(aggregate).item(holder, field, presets)
                })?;
            }
        }
        Ok(())
    })?;
    if matched == 0 {
        return Ok(None);
    }
    let mut after = before.clone();
    for (location, (_, value)) in edits.values {
        *after.at_mut(&location) = value;
    }
    for (location, key, value) in edits.entries {
        after.at_mut(&location).set_entry(&key, value);
    }
    let mut appended = Vec::new();
    for (location, instance, item) in edits.appends {
        if let Value::List(items) = after.at_mut(&location) {
            items.push(item.clone());
            appended.push((instance, item));
        }
    }
    Ok(Some(Applied { matched, after: (!matches!(write.change, Change::Delete)).then_some(after), appended }))
}

/// Gathered before any is made, since every expression reads the old state.
#[derive(Default)]
struct Edits {
    /// By location: the id of the instance that decides, and the new value.
    values: BTreeMap<Vec<usize>, (Value, Value)>,
    /// A map's location, a key and its new value.
    entries: Vec<(Vec<usize>, String, Value)>,
    appends: Vec<(Vec<usize>, Value, Value)>,
}

impl Edits {
    fn gather(
        &mut self,
        evaluator: &Evaluator,
        update: &Update,
        instance: &Scope,
        new_item: impl FnOnce(&Scope, usize, &[Preset]) -> Value,
    ) -> Result<(), EvalError> {
        let (model, id) = (evaluator.model, instance.value.id());
        for assignment in &update.set {
            if let Some((location, key)) = key_of(model, instance, &assignment.target) {
                self.entries.push((
                    location,
                    key,
                    evaluator.value(&assignment.value, instance)?.into_owned(),
                ));
            } else if let Some((location, value)) = assigned(evaluator, instance, assignment)?
                && self.values.get(&location).is_none_or(|(other, _)| id < other)
            {
                self.values.insert(location, (id.clone(), value));
            }
        }
        if let Some(remove) = &update.remove {
            let kept = instance.with_holder(model, &remove.list, |holder, field| {
                let mut kept = Vec::new();
                for item in holder.items(model, field) {
                    if !evaluator.holds(&remove.matching, &item)? {
                        kept.push(item.value.clone());
                    }
                }
                Ok((field_location(holder, field), (id.clone(), Value::List(kept))))
            });
            self.values.extend(kept.transpose()?);
        }
        if let Some(append) = &update.append {
            let added = instance.with_holder(model, &append.list, |holder, field| {
                let unborn = holder.child(model, field, Some(0), &Value::Null);
                let generated = with_presets(evaluator, &unborn, &append.with, |presets| {
                    new_item(holder, field, presets)
                })?;
                let item = fixed(evaluator, &holder.child(model, field, Some(0), &generated), &append.with)?;
                Ok((field_location(holder, field), id.clone(), item))
            });
            self.appends.extend(added.transpose()?);
        }
        Ok(())
    }
}

fn field_location(holder: &Scope, field: usize) -> Vec<usize> {
    [holder.location(), vec![field]].concat()
}

/// The location of a map that is there and the key, for a path that ends at one.
fn key_of(model: &Model, scope: &Scope, target: &Path) -> Option<(Vec<usize>, String)> {
    let (key, map) = target.steps.split_last()?;
    scope.with_holder(model, &Path { anchor: target.anchor, steps: map.to_vec() }, |holder, field| {
        model
            .is_map(model[holder.ty].fields[field].item)
            .then(|| (field_location(holder, field), key.clone()))
    })?
}

/// Where an assignment stores what; nothing if its object is absent.
fn assigned(
    evaluator: &Evaluator,
    scope: &Scope,
    assignment: &Assignment,
) -> Result<Option<(Vec<usize>, Value)>, EvalError> {
    let model = evaluator.model;
    let target = match assignment.target == Path::HERE {
        true => Some((scope.location(), false)),
        false => scope.with_holder(model, &assignment.target, |holder, field| {
            (field_location(holder, field), model[holder.ty].fields[field].optional)
        }),
    };
    let Some((location, optional)) = target else { return Ok(None) };
    let value = evaluator.value(&assignment.value, scope)?.into_owned();
    if value.is_null() && !optional {
        return Err(EvalError::NullInRequiredField(
            assignment.target.steps.last().map_or("it", String::as_str).into(),
        ));
    }
    Ok(Some((location, value)))
}

/// Generates an object around those values of `with` that do not read the object itself, so that its
/// `when` and `around` see them.
fn with_presets(
    evaluator: &Evaluator,
    unborn: &Scope,
    with: &[Assignment],
    generate: impl FnOnce(&[Preset]) -> Value,
) -> Result<Value, EvalError> {
    let reads_itself = |path: &Path| path.anchor == Anchor::Up(0) || unborn.parent.is_none();
    let known = (with.iter().filter(|assignment| !assignment.value.paths().iter().any(reads_itself)))
        .map(|assignment| Ok((&assignment.target.steps, evaluator.value(&assignment.value, unborn)?)))
        .collect::<Result<Vec<_>, EvalError>>()?;
    Ok(generate(&known.iter().map(|(steps, value)| Preset { steps, value }).collect::<Vec<_>>()))
}

/// A new object with the fields that `with` fixes.
fn fixed(evaluator: &Evaluator, generated: &Scope, with: &[Assignment]) -> Result<Value, EvalError> {
    let mut object = generated.value.clone();
    let depth = generated.location().len();
    for assignment in with {
        if let Some((location, value)) = assigned(evaluator, generated, assignment)? {
            *object.at_mut(&location[depth..]) = value;
        }
    }
    Ok(object)
}
