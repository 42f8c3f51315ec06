//! A first page in two steps, for a nested value that is sometimes common and sometimes rare.
//!
//! A common one is found soonest by walking the order, and a rare one by GIN. One plan cannot do both, so
//! the statement walks the head of the order and turns to GIN only if that did not fill the page.

use itertools::Itertools;
use persistbench_model::{self as model, Anchor, ExprKind, Model, Query};
use sea_query::{Expr, ExprTrait, SelectStatement};

use super::query::order;
use super::{Branch, Compiler, Needs};
use crate::sql::{self, quoted};

/// The head is this many pages long, so a value that one row in 30 has fills the page.
const PAGES_WALKED: u64 = 40;
const LONGEST_PAGE: u64 = 200;

/// The rows up to the end of the page, where the query has this form.
pub(crate) fn first_page(model: &Model, query: &Query) -> Option<u64> {
    let is_of_aggregates =
        model.aggregate_index(query.from).is_some() && query.list.is_none() && query.group_by.is_none();
    let varies = query.filter.as_ref().is_some_and(model::Expr::has_parameters);
    Some(query.limit? + query.offset)
        .filter(|rows| is_of_aggregates && varies && (1..=LONGEST_PAGE).contains(rows))
}

impl<'a> Compiler<'a> {
    /// An array of the ids of the first `rows` matches.
    pub(super) fn page_ids(&'a self, query: &Query, rows: u64) -> Expr {
        let conjuncts = query.filter.iter().flat_map(model::Expr::conjuncts);
        let flat = conjuncts.filter(|part| !part.contains(&|kind| matches!(kind, ExprKind::Has(..))));
        let head = self.whole_rows(
            query,
            model::Expr::all(flat.cloned().collect()).as_ref(),
            Some(PAGES_WALKED * rows),
        );
        let walked = sea_query::Query::select()
            .expr(sql::raw("array_agg(id)"))
            .from_subquery(self.first_ids(query, query.filter.as_ref(), head, rows), self.alias("head"))
            .and_having(sql::raw("count(*)").eq(sql::integer(rows as i64)))
            .take();
        let all = self.whole_rows(query, query.filter.as_ref(), None);
        sql::first_of(vec![sql::subquery(walked), sql::array_of(self.first_ids(query, None, all, rows))])
    }

    fn sort_keys(branch: &mut Branch, query: &Query) -> Vec<Expr> {
        query.order.iter().map(|key| branch.term(&key.expr, branch.instance).expr).collect_vec()
    }

    /// The first of them in order, or else all that the prefilters let through.
    fn whole_rows(
        &'a self,
        query: &Query,
        filter: Option<&model::Expr>,
        first: Option<u64>,
    ) -> SelectStatement {
        let needs = Needs { no_prefilters: first.is_some(), ..Needs::default() };
        let (branch, (alias, keys)) = self
            .branches(query.from, filter, needs, |branch| {
                branch.keeps_order = true;
                (branch.alias(branch.row_of(branch.top)), first.map(|_| Compiler::sort_keys(branch, query)))
            })
            .remove(0);
        let mut select = branch.select().expr(sql::raw(format!("{}.*", quoted(&alias)))).take();
        order(&mut select, query, keys.into_iter().flatten());
        // OFFSET 0 keeps the planner from walking the order after all.
        first.map_or(select.clone().offset(0).take(), |first| select.limit(first).take())
    }

    fn first_ids(
        &'a self,
        query: &Query,
        filter: Option<&model::Expr>,
        among: SelectStatement,
        rows: u64,
    ) -> SelectStatement {
        let id = model::Expr::id(self.model, query.from, Anchor::Up(0));
        let (branch, (id, keys)) = self
            .branches(query.from, filter, Needs { no_prefilters: true, ..Needs::default() }, |branch| {
                (branch.term(&id, branch.instance).expr, Compiler::sort_keys(branch, query))
            })
            .remove(0);
        let mut select = branch.select_among(among).expr_as(id, "id").take();
        order(&mut select, query, keys);
        select.limit(rows).take()
    }
}
