//! What an index adviser asks of a branch: which row a condition is about, and how that row is reached.

use itertools::Itertools;
use persistbench_model::{self as model, ExprKind, ScalarType};
use sea_query::Expr;

use super::branch::{Branch, NodeId, RowId};
use crate::mapping::ColumnId;

/// Something that rendering an expression needed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Touch {
    Column(RowId, Option<ColumnId>),
    /// An item of a list, or one of several places.
    Beyond,
}

impl Branch<'_> {
    /// What `render` gives, if it reads only one row: that row, and the mapping's columns that it reads.
    pub fn on_one_row<T>(&mut self, render: impl Fn(&mut Self) -> T) -> Option<(RowId, Vec<ColumnId>, T)> {
        // The first time also works out the joins, which read the keys of other rows.
        render(self);
        self.touched.clear();
        let rendered = render(self);
        let touch =
            |touch: &Touch| if let Touch::Column(row, column) = touch { Some((*row, *column)) } else { None };
        let touched: Vec<_> = self.touched.iter().map(touch).collect::<Option<_>>()?;
        let row = touched.iter().map(|(row, _)| *row).all_equal_value().ok()?;
        Some((row, touched.into_iter().filter_map(|(_, column)| column).collect(), rendered))
    }

    /// False where it would cast a document's text to a time, which PostgreSQL will not index.
    pub fn is_immutable(&mut self, expr: &model::Expr, here: NodeId) -> bool {
        if let ExprKind::Across(crossing) = &expr.kind {
            let there = self.referent(crossing, here);
            return self.is_immutable(&crossing.inner, there);
        }
        let children = expr.children();
        let spelled = children.iter().map(|child| {
            let is_time = child.ty.scalar().is_some_and(ScalarType::is_time);
            (is_time && !child.is_constant()).then(|| self.term(child, here).as_text)
        });
        let spelled = spelled.flatten().collect_vec();
        let casts = spelled.contains(&true)
            && (spelled.contains(&false) || matches!(expr.kind, ExprKind::Arithmetic(..)));
        !casts && children.into_iter().all(|child| self.is_immutable(child, here))
    }

    /// The conditions on a row that say that the instance in it is there.
    pub fn guards(&self, row: RowId) -> Vec<Expr> {
        self.guards.iter().filter(|(of, _)| *of == row).map(|(_, guard)| guard.clone()).collect()
    }
}
