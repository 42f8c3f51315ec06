//! Reading from inside a document.

use sea_query::Expr;

use super::{Branch, RowId};
use crate::compile::trace::Touch;
use crate::mapping::ColumnId;
use crate::sql;

#[derive(Clone)]
pub(crate) struct JsonSpot {
    pub row: RowId,
    pub column: ColumnId,
    /// Where `steps` start, if not at the column's own value.
    pub base: Option<Box<JsonBase>>,
    pub steps: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct JsonBase {
    pub value: Expr,
    /// Its path from the column's value, for writes.
    pub address: Option<Expr>,
    /// The paths that it stands for.
    pub nestings: Vec<Nesting>,
}

/// Keys from the top of a document; `None` enters an array.
pub(crate) type Nesting = Vec<Option<String>>;

impl JsonSpot {
    /// From the column's value, for each place that it stands for.
    pub fn nestings(&self) -> Vec<Nesting> {
        let starts = self.base.as_ref().map_or_else(|| vec![vec![]], |base| base.nestings.clone());
        starts
            .into_iter()
            .map(|start| start.into_iter().chain(self.steps.iter().cloned().map(Some)).collect())
            .collect()
    }
}

impl Branch<'_> {
    pub fn note_paths(&self, json: &JsonSpot) {
        for nesting in json.nestings() {
            self.compiler.note_json_path(self.table_of(json.row), json.column, nesting);
        }
    }

    /// The jsonb value at a spot.
    pub fn json(&mut self, json: &JsonSpot) -> Expr {
        self.extract(json, "->")
    }

    /// `last` is the operator for the last step.
    pub fn extract(&mut self, json: &JsonSpot, last: &str) -> Expr {
        let base = match &json.base {
            Some(base) => {
                self.touched.push(Touch::Beyond);
                base.value.clone()
            }
            None => {
                self.document_reads += usize::from(!json.steps.is_empty() && json.row == RowId(0));
                self.column(json.row, json.column)
            }
        };
        let Some((step, before)) = json.steps.split_last() else {
            return if last == "->" { base } else { sql::binary(base, "#>>", sql::text("{}")) };
        };
        self.note_paths(json);
        let before: String =
            before.iter().map(|step| format!(" -> {}", sql::render(&sql::text(step)))).collect();
        Expr::cust(format!("{}{before} {last} {}", sql::operand(&base), sql::render(&sql::text(step))))
    }

    /// A spot's path from its column's value, as `text[]`.
    pub fn address(&self, json: &JsonSpot) -> Option<Expr> {
        let steps = itertools::join(json.steps.iter().map(|step| sql::render(&sql::text(step))), ", ");
        let steps =
            sql::raw(if steps.is_empty() { "'{}'::text[]".into() } else { format!("ARRAY[{steps}]") });
        match &json.base {
            None => self.addresses.then_some(steps),
            Some(base) if json.steps.is_empty() => base.address.clone(),
            Some(base) => Some(sql::binary(base.address.clone()?, "||", steps)),
        }
    }
}
