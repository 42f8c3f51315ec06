//! Real columns for a document's fields, generated from it.

use itertools::Itertools;
use persistbench_model::{ExprKind, Query};

use super::atoms::alternatives;
use super::structure::{function, generated_column};
use super::{Adviser, Idea};
use crate::compile::{Promoted, Spelling, Spot};
use crate::sql::{self, SqlType};

impl Adviser<'_> {
    /// A real column for each scalar outside lists that the query filters, sorts or groups by.
    pub(super) fn promote(&self, query: &Query, idea: &mut Idea) {
        let atoms = alternatives(query).concat();
        let tested = atoms.iter().filter(|atom| atom.scope.is_empty()).map(|atom| atom.condition);
        let mut pending = tested
            .chain(query.order.iter().map(|key| &key.expr))
            .chain(query.group_by.iter().flatten())
            .collect_vec();
        let mut scalars = Vec::new();
        while let Some(expr) = pending.pop() {
            match (&expr.kind, SqlType::from(expr.ty)) {
                (ExprKind::Path(path), ty) if ty != SqlType::Jsonb => scalars.push((path, expr)),
                (ExprKind::Has(..) | ExprKind::Across(_), _) => {}
                _ => pending.extend(expr.children()),
            }
        }
        let found = self.each_branch(query, &Spelling::default(), |branch| {
            let promotable = scalars.iter().rev().filter_map(|(path, expr)| {
                let node = branch.node_at(branch.instance, path);
                let Spot::Json(json) = branch.spot(node) else { return None };
                json.base
                    .is_none()
                    .then(|| (branch.table_of(json.row), json.steps, branch.scalar(node, expr.ty)))
            });
            promotable.collect_vec()
        });
        for (id, steps, term) in found.into_iter().flatten() {
            let (table, ty) = (&self.mapping[id].name, SqlType::from(term.ty));
            let value = if term.as_text && ty != SqlType::Uuid {
                // The cast depends on no setting here, since documents spell times one way.
                let parse =
                    function(table, ty.name(), ("text", ty.name()), 10, &format!("$1::{}", ty.name()));
                idea.add(parse.clone(), []);
                sql::call_named(&parse.name, [term.expr])
            } else {
                term.native().expr
            };
            let column = generated_column(table, &steps.join(" "), ty.declaration(), &value);
            idea.spelling.promoted.push(Promoted { table: id, steps, column: column.name.clone() });
            idea.add(column, []);
        }
    }
}
