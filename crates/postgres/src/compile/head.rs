//! A first page by a value that GIN finds.
//!
//! A common one is found soonest by walking the order, and a rare one by GIN. A generic plan cannot tell
//! which it will be given, so the statement decides.

use itertools::Itertools;
use persistbench_model::{self as model, Anchor, ExprKind, Model, Query};
use sea_query::{Expr, ExprTrait, SelectStatement};

use super::query::order;
use super::{Branch, Compiler, Needs};
use crate::sql::{self, quoted};

/// The head is this many pages long, so a value that one row in 30 has fills the page.
const PAGES_WALKED: u64 = 40;
const LONGEST_PAGE: u64 = 200;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Paging {
    /// Finds every match of its patterns, and only then tests other parameters and sorts.
    PatternFirst,
    /// Walks the head of the order, and turns to GIN only if the page is not full.
    HeadFirst,
}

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
    pub(super) fn page_ids(&'a self, query: &Query, rows: u64, paging: Paging) -> Expr {
        let is_for_gin = |part: &model::Expr| {
            paging == Paging::HeadFirst
                || !part.has_parameters()
                || part.contains(&|kind| matches!(kind, ExprKind::Like(..)))
        };
        let (first, later) =
            query.filter.iter().flat_map(model::Expr::conjuncts).cloned().partition(is_for_gin);
        let found = self.whole_rows(query, model::Expr::all(first).as_ref(), None);
        let sorted = sql::array_of(self.first_ids(query, model::Expr::all(later).as_ref(), found, rows));
        let walked = (paging == Paging::HeadFirst).then(|| sql::subquery(self.head_ids(query, rows)));
        sql::first_of(walked.into_iter().chain([sorted]).collect())
    }

    /// No row unless they fill the page.
    fn head_ids(&'a self, query: &Query, rows: u64) -> SelectStatement {
        let conjuncts = query.filter.iter().flat_map(model::Expr::conjuncts);
        let flat = conjuncts.filter(|part| !part.contains(&|kind| matches!(kind, ExprKind::Has(..))));
        let head = self.whole_rows(
            query,
            model::Expr::all(flat.cloned().collect()).as_ref(),
            Some(PAGES_WALKED * rows),
        );
        sea_query::Query::select()
            .expr(sql::raw("array_agg(id)"))
            .from_subquery(self.first_ids(query, query.filter.as_ref(), head, rows), self.alias("head"))
            .and_having(sql::raw("count(*)").eq(sql::integer(rows as i64)))
            .take()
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
