//! A data file's aggregates: parsed against the model, and checked once before anything uses them.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;
use std::path::Path;

use itertools::Itertools;
use rayon::prelude::*;

use super::records::{Record, for_each_record};
use crate::eval::for_each_object;
use crate::expr::Type;
use crate::generate::Observed;
use crate::json::{self, Origin};
use crate::model::{Item, Model, TypeId};
use crate::problem::{InputError, clip};
use crate::scenario::MAX_ID_LENGTH;
use crate::value::Value;

const BYTES_PER_WAVE: usize = 2 << 20;

fn fault(path: &Path, line: usize, message: impl Into<String>) -> InputError {
    InputError::new(format!("{}:{line}", path.display()), message)
}

pub(super) fn parse(model: &Model, ty: TypeId, path: &Path, record: &Record) -> Result<Value, InputError> {
    match json::read(model, Type::Object(ty), record.json.get(), Origin::User) {
        Ok(Value::Null) => {
            Err(fault(path, record.line, format!("expected an object ({}); found null", model[ty].name)))
        }
        Ok(aggregate) => Ok(aggregate),
        Err(error) => {
            let mut undeclared = Vec::new();
            let untyped = serde_json::from_str(record.json.get()).unwrap_or_default();
            undeclared_keys(model, ty, &untyped, &mut undeclared);
            let all = match &undeclared.into_iter().unique().collect_vec()[..] {
                [] | [_] => String::new(),
                keys => {
                    format!(". All the undeclared keys of this record: {}", keys.iter().take(50).join(", "))
                }
            };
            Err(fault(path, record.line + error.line - 1, format!("{error}{all}")))
        }
    }
}

/// So that a model can be completed in one go, and not a key for each run.
fn undeclared_keys(model: &Model, ty: TypeId, json: &serde_json::Value, found: &mut Vec<String>) {
    for item in json.as_array().into_iter().flatten() {
        undeclared_keys(model, ty, item, found);
    }
    for (key, member) in json.as_object().into_iter().flatten() {
        match model[ty].field_index(key).map(|index| model[ty].fields[index].item) {
            Some(Item::Object(inner)) => undeclared_keys(model, inner, member, found),
            Some(Item::Scalar(_)) => {}
            None => found.push(format!("{}.{}", model[ty].name, clip(key))),
        }
    }
}

/// The first `limit` records, a few megabytes at a time.
pub(super) fn for_each_wave<E: From<InputError>>(
    path: &Path,
    limit: u64,
    mut visit: impl FnMut(&[Record]) -> Result<(), E>,
) -> Result<(), E> {
    let (mut wave, mut bytes, mut left) = (Vec::new(), 0, limit);
    let stopped = for_each_record(path, |record| {
        if left == 0 {
            return ControlFlow::Break(Ok(()));
        }
        left -= 1;
        bytes += record.json.get().len();
        wave.push(record);
        if bytes < BYTES_PER_WAVE {
            return ControlFlow::Continue(());
        }
        bytes = 0;
        match visit(&std::mem::take(&mut wave)) {
            Ok(()) => ControlFlow::Continue(()),
            failed => ControlFlow::Break(failed),
        }
    });
    // A bad record comes before the broken JSON that ended the reading.
    visit(&wave)?;
    stopped?.unwrap_or(Ok(()))
}

/// What the files of a scenario hold, gathered while checking them.
pub(super) struct Survey<'a> {
    model: &'a Model,
    /// By type.
    pub observed: Vec<Observed>,
    /// Where each id was first seen.
    ids: HashMap<u128, (&'a Path, usize)>,
}

pub(super) struct FileSize {
    pub records: u64,
    pub bytes: u64,
}

impl<'a> Survey<'a> {
    pub fn new(model: &'a Model) -> Survey<'a> {
        Survey { model, observed: vec![Observed::default(); model.types.len()], ids: HashMap::new() }
    }

    pub fn check(&mut self, ty: TypeId, path: &'a Path) -> Result<FileSize, InputError> {
        let mut size = FileSize { records: 0, bytes: 0 };
        for_each_wave(path, u64::MAX, |wave| {
            let model = self.model;
            let parsed: Vec<_> = wave
                .par_iter()
                .map(|record| parse(model, ty, path, record).map(|value| ids(model, ty, &value)))
                .collect();
            for (record, ids) in wave.iter().zip(parsed) {
                self.note(ids?, path, record.line)?;
                size.records += 1;
                size.bytes += record.json.get().len() as u64;
            }
            Ok::<_, InputError>(())
        })?;
        Ok(size)
    }

    fn note(&mut self, ids: Vec<(TypeId, Value)>, path: &'a Path, line: usize) -> Result<(), InputError> {
        let mut instances = vec![0; self.observed.len()];
        for (ty, id) in ids {
            let (name, observed) = (&self.model[ty].name, &mut self.observed[ty.0]);
            instances[ty.0] += 1;
            observed.most_instances = observed.most_instances.max(instances[ty.0]);
            match &id {
                Value::Null => {
                    observed.lacks_ids = true;
                    continue;
                }
                Value::Int(id) => observed.highest_int_id = observed.highest_int_id.max(*id),
                Value::Text(id) if id.len() as u64 > MAX_ID_LENGTH => {
                    return Err(fault(
                        path,
                        line,
                        format!("the id of a {name} is longer than the limit of 500 bytes"),
                    ));
                }
                _ => {}
            }
            if let Some((other, first)) = self.ids.insert(fingerprint(&(ty, &id)), (path, line)) {
                let (id, other) = (clip(&id.to_string()), other.display());
                let advice = match self.model.aggregates.contains(&ty) {
                    true => "keep one of the two".into(),
                    false => format!(
                        "ids are unique within a type, so if {name} has no identity, declare it as [value.{name}]"
                    ),
                };
                return Err(fault(
                    path,
                    line,
                    format!("the {name} id {id} was already used at {other}:{first}; {advice}"),
                ));
            }
        }
        Ok(())
    }
}

fn ids(model: &Model, ty: TypeId, aggregate: &Value) -> Vec<(TypeId, Value)> {
    let mut ids = Vec::new();
    for_each_object(model, ty, aggregate, &mut |ty, object| {
        if model[ty].entity {
            ids.push((ty, object.id().clone()));
        }
    });
    ids
}

/// Wide enough that a collision can be taken for equality.
pub(super) fn fingerprint(value: &impl Hash) -> u128 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    let low = hasher.finish();
    hasher.write_u8(1);
    u128::from(hasher.finish()) << 64 | u128::from(low)
}
