//! What operations read on the far side of references. Only those fields are held.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Batch, Dataset};
use crate::expr::{Expr, ExprKind};
use crate::model::TypeId;
use crate::problem::InputError;
use crate::value::Value;
use crate::workload::Operation;

/// By aggregate type and id.
#[derive(Debug, Default)]
pub struct Referents(BTreeMap<TypeId, HashMap<Value, Value>>);

impl Referents {
    pub const NONE: &Referents = &Referents(BTreeMap::new());

    /// Null where no aggregate has this id.
    pub(crate) fn get(&self, ty: TypeId, id: &Value) -> &Value {
        self.0.get(&ty).and_then(|by_id| by_id.get(id)).unwrap_or(&Value::Null)
    }
}

impl Dataset {
    /// The first call scans the data, so it must not come from inside a scan.
    pub fn referents(&self) -> &Referents {
        self.referents.get_or_init(|| {
            Referents(
                self.fields_read_across()
                    .into_iter()
                    .map(|(ty, fields)| (ty, self.gather(ty, &fields)))
                    .collect(),
            )
        })
    }

    fn fields_read_across(&self) -> BTreeMap<TypeId, BTreeSet<usize>> {
        let mut read: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        let mut pending: Vec<&Expr> =
            self.scenario.operations.iter().flat_map(Operation::expressions).collect();
        while let Some(expr) = pending.pop() {
            pending.extend(expr.children());
            if let ExprKind::Across(crossing) = &expr.kind {
                let paths = crossing.inner.paths();
                let fields = paths
                    .iter()
                    .filter_map(|path| self.model()[crossing.target].field_index(path.steps.first()?));
                read.entry(crossing.target).or_default().extend(fields);
            }
        }
        read
    }

    fn gather(&self, ty: TypeId, fields: &BTreeSet<usize>) -> HashMap<Value, Value> {
        let pruned = |value: &Value| {
            let parts = value.parts().iter().enumerate().take(fields.last().map_or(0, |last| last + 1));
            let kept =
                parts.map(|(index, part)| if fields.contains(&index) { part.clone() } else { Value::Null });
            (value.id().clone(), Value::Object(kept.collect()))
        };
        let mut by_id = HashMap::new();
        let mut keep = |part: Vec<_>| {
            by_id.extend(part);
            Ok::<_, InputError>(())
        };
        if let Some(aggregate) = self.model().aggregate_index(ty) {
            // A file that has gone bad since it was checked fails the scan that these are wanted for.
            let _ = self.scan(aggregate, |batch: Batch| batch.values.iter().map(pruned).collect(), &mut keep);
        }
        by_id
    }
}
