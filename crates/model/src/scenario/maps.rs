//! The keys of generated maps.

use compact_str::CompactString;
use itertools::Itertools;

use super::node::{Node, Parsed};
use crate::expr::{Expr, ExprKind, Path};
use crate::generate::{FieldSpec, Keys};
use crate::limits::{MAX_KEY_BYTES, MAX_KEYS};
use crate::model::{Model, ScalarType};
use crate::workload::Operation;

const DEFAULT_KEYS: usize = 20;

pub(super) fn keys(node: Option<&Node>) -> Parsed<Keys> {
    let Some(node) = node else { return Ok(Keys { named: vec![], total: DEFAULT_KEYS }) };
    let Ok(listed) = node.list() else {
        let total = node
            .whole(1, MAX_KEYS)
            .map_err(|_| node.expected("a number up to 100,000, or a list of keys"))?;
        return Ok(Keys { named: vec![], total: total as usize });
    };
    let key = |item: &Node| match item.scalar(ScalarType::Text)?.to_string() {
        key if key.len() <= MAX_KEY_BYTES => Ok(CompactString::from(key)),
        _ => Err(item.problem(format!("a key takes at most {MAX_KEY_BYTES} bytes"))),
    };
    let named = listed.iter().map(key).collect::<Parsed<Vec<_>>>()?.into_iter().unique().collect_vec();
    Ok(Keys { total: named.len(), named })
}

/// Where a map gives only the number of its keys, those that operations look up are among them.
pub(super) fn name_keys(model: &Model, operations: &[Operation], specs: &mut [Vec<FieldSpec>]) {
    let mut pending = operations.iter().flat_map(Operation::expressions).collect_vec();
    let mut paths = operations.iter().flat_map(Operation::targets).collect_vec();
    while let Some(expr) = pending.pop() {
        pending.extend(Expr::children(expr));
        paths.extend(if let ExprKind::Path(path) = &expr.kind { Some(path) } else { None });
    }
    let fields = model.types.iter().zip(specs).flat_map(|(ty, specs)| ty.fields.iter().zip(specs));
    for (field, spec) in fields.filter(|(field, _)| model.is_map(field.item)) {
        let key_of = |path: &&Path| match &path.steps[..] {
            [.., map, key] if *map == field.name => Some(CompactString::from(key)),
            _ => None,
        };
        let looked_up = paths.iter().filter_map(key_of).sorted().dedup().collect_vec();
        for keys in spec
            .variants_mut()
            .filter_map(|options| options.keys.as_mut())
            .filter(|keys| keys.named.is_empty())
        {
            *keys = Keys { total: keys.total.max(looked_up.len()), named: looked_up.clone() };
        }
    }
}
