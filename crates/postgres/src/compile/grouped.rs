//! A query with `count`, `sum`, `avg`, `min`, `max` or `group_by`.

use itertools::Itertools;
use persistbench_model::{self as model, AggregateFn, ExprKind, Query, ScalarType};
use sea_query::{Expr, ExprTrait, PostgresQueryBuilder};

use super::expression::Term;
use super::query::{Reading, page};
use super::{Cells, Compiler, Needs, Union, cell_name};
use crate::sql;
use crate::wire::{Decoder, Part, Read};

impl<'a> Compiler<'a> {
    pub(super) fn grouped(&'a self, query: &Query, keys: &[model::Expr]) -> Reading {
        let argument = |expr: &'_ model::Expr| match &expr.kind {
            ExprKind::Aggregate(_, argument) => argument.as_deref().cloned(),
            _ => Some(expr.clone()),
        };
        let mut inputs: Vec<model::Expr> = Vec::new();
        for input in query.outputs().filter_map(argument) {
            if !inputs.contains(&input) {
                inputs.push(input);
            }
        }
        let mut needs = Needs::default();
        inputs.iter().for_each(|input| needs.returned(input));
        let mut branches = self.branches_of(query, query.filter.as_ref(), needs, |branch| {
            inputs.iter().map(|input| branch.typed(input, branch.instance)).collect_vec()
        });
        for index in 0..inputs.len() {
            Term::alike(branches.iter_mut().map(|(_, terms)| &mut terms[index]));
        }
        let mut instances = Union::new(false);
        for (branch, terms) in &branches {
            instances.add(
                branch.select(),
                Cells(terms.iter().map(|term| (term.expr.clone(), term.sql_type())).collect()),
            );
        }
        let alias = self.alias("instance");
        let input = |expr: &model::Expr| {
            let index =
                argument(expr).and_then(|argument| inputs.iter().position(|input| *input == argument))?;
            Some(Term { expr: sql::column(&alias, &cell_name(index)), ..branches[0].1[index].clone() })
        };
        let output = |expr: &model::Expr| match (&expr.kind, input(expr)) {
            (ExprKind::Aggregate(function, _), Some(input)) => aggregate(*function, input, expr),
            (_, Some(key)) => key,
            (_, None) => Term { expr: sql::raw("count(*)"), ty: expr.ty, as_text: false },
        };
        let columns = query.columns.iter().map(|column| output(&column.expr)).collect_vec();
        let mut select = sea_query::Query::select();
        select
            .exprs(columns.iter().map(|term| term.expr.clone()))
            .from_subquery(instances.select(true), alias.clone());
        select.add_group_by(keys.iter().map(|key| output(key).expr));
        let sort_key = |expr: &model::Expr| match (&expr.kind, input(expr)) {
            (ExprKind::Aggregate(AggregateFn::Avg, _), Some(input))
                if expr.ty.scalar() == Some(ScalarType::Decimal) =>
            {
                exact_mean(input.expr)
            }
            _ => output(expr).expr,
        };
        page(&mut select, query, query.order.iter().map(|key| sort_key(&key.expr)));
        let reads = columns.iter().enumerate().map(|(index, term)| Read::Field(index, term.wire())).collect();
        let part = Part { columns: (0..columns.len()).collect(), answer: Some(reads), identity: None };
        let decoder = Decoder { parts: vec![part], parts_by_tag: vec![vec![0]], ..Decoder::default() };
        self.reading(&[], &select.to_string(PostgresQueryBuilder), decoder)
    }
}

/// The digits that `avg` keeps depend on the size of the sum, so two equal means might not tie.
fn exact_mean(input: Expr) -> Expr {
    let rounded = |number, scale| sql::call("round", [number, sql::integer(scale)]);
    let sum = rounded(sql::call("sum", [input.clone()]), 2 * AggregateFn::AVG_SCALE);
    rounded(sum.div(sql::call("count", [input])), AggregateFn::AVG_SCALE)
}

fn aggregate(function: AggregateFn, input: Term, expr: &model::Expr) -> Term {
    let is = |scalar| input.ty.scalar() == Some(scalar);
    let name = match function {
        AggregateFn::Count => "count",
        AggregateFn::CountDistinct => {
            return Term {
                expr: sql::raw(format!("count(DISTINCT {})", sql::render(&input.expr))),
                ty: expr.ty,
                as_text: false,
            };
        }
        AggregateFn::Sum => "sum",
        AggregateFn::Avg => "avg",
        AggregateFn::Min if is(ScalarType::Bool) => "bool_and",
        AggregateFn::Max if is(ScalarType::Bool) => "bool_or",
        AggregateFn::Min => "min",
        AggregateFn::Max => "max",
    };
    // PostgreSQL has no min or max of uuids.
    let input = if is(ScalarType::Uuid) && function != AggregateFn::Count { input.spelled() } else { input };
    let as_text = input.as_text && function != AggregateFn::Count;
    Term { expr: sql::call(name, [input.expr]), ty: expr.ty, as_text }
}
