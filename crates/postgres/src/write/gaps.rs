//! Lists as a repository tracks them: each item at its stored position, with nulls in the gaps.

use persistbench_model::{Model, Value};

use crate::mapping::{Mapping, Slot};

pub(crate) fn close_gaps(value: &Value) -> Value {
    match value {
        Value::List(items) => {
            Value::List(items.iter().filter(|item| !item.is_null()).map(close_gaps).collect())
        }
        Value::Object(fields) => Value::Object(fields.iter().map(close_gaps).collect()),
        scalar => scalar.clone(),
    }
}

/// Opens gaps in `after` so that what it shares with `before` stays in the same rows.
pub(crate) fn keep_positions(
    model: &Model,
    mapping: &Mapping,
    slot: &Slot,
    before: &Value,
    after: &mut Value,
) {
    match (slot, after) {
        (Slot::Inline(shape), Value::Object(fields)) => {
            for ((slot, before), after) in shape.fields.iter().zip(before.parts()).zip(fields) {
                keep_positions(model, mapping, slot, before, after);
            }
        }
        (Slot::Child(link), _) if link.entry.is_some() => {}
        (Slot::Child(link), Value::List(items)) => {
            let (content, stored) = (&mapping[link.table].content, before.parts());
            let by_id = matches!(content, Slot::Inline(shape) if model[shape.ty].entity);
            let same_length = stored.iter().filter(|old| !old.is_null()).count() == items.len();
            let mut placed: Vec<Value> = Vec::new();
            for mut item in std::mem::take(items) {
                let rest = || stored.iter().enumerate().skip(placed.len()).filter(|(_, old)| !old.is_null());
                let same = rest()
                    .find(|(_, old)| if by_id { old.id() == item.id() } else { close_gaps(old) == item });
                let found = same.or_else(|| rest().next().filter(|_| same_length && !by_id));
                if let Some((_, old)) = found {
                    keep_positions(model, mapping, content, old, &mut item);
                }
                placed.resize(
                    found.map_or(stored.len().max(placed.len()), |(position, _)| position),
                    Value::Null,
                );
                placed.push(item);
            }
            *items = placed;
        }
        (Slot::Child(link), after) => {
            keep_positions(model, mapping, &mapping[link.table].content, before, after)
        }
        _ => {}
    }
}
