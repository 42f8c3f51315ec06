//! The statements that look for work.

use itertools::Itertools;
use persistbench_model::Scheduler;
use sea_query::{Expr, ExprTrait, LockBehavior, LockType, Order, PostgresQueryBuilder, Query};

use super::due::Duty;
use super::indexes::Indexes;
use super::statements::Sql;
use crate::compile::{Compiler, cell_name};
use crate::sql::{self, SqlType};

/// Locks the roots of up to `batch` due events and reminders, passing over those that others hold. A row
/// gives the entity's id, then for each aggregate type a root's id or null, all as text.
pub(super) fn lock<'a>(
    compiler: &'a Compiler<'a>,
    scheduler: &Scheduler,
    indexes: &Indexes,
    batch: u32,
) -> Sql {
    let (model, mapping) = (compiler.model, compiler.mapping);
    let branches = Duty::all(scheduler).flat_map(|duty| {
        duty.due_branches(compiler, scheduler, Some(indexes), |branch, reached| {
            let roots = branch.root_ids().into_iter().zip(&model.aggregates).map(|(ids, ty)| {
                if ids.is_empty() { sql::null(model.id_type(*ty).into()) } else { sql::first_of(ids) }
            });
            let item = sql::cast(branch.term(&reached.id, branch.instance).expr, SqlType::Text);
            std::iter::once(item).chain(roots).collect_vec()
        })
    });
    let selects = branches.map(|(branch, cells)| {
        let mut select = branch.select();
        for (index, cell) in cells.into_iter().enumerate() {
            select.expr_as(cell, cell_name(index));
        }
        select
    });
    // No ORDER BY: sorting would unpack every overdue document for each page, and the indexes give each
    // branch's oldest first. OFFSET 0 keeps the locking above the search, so it stops at a full page.
    let candidates = sql::union_all(selects).offset(0).take();
    let due = compiler.alias("due");
    let cell = |index| sql::column(&due, &cell_name(index));
    let held = model.places_of(scheduler.entity).into_iter().map(|place| model.aggregate_of(place)).unique();
    let locks = held.map(|aggregate| {
        let (table, id) = (mapping.roots[aggregate], cell(1 + aggregate));
        let alias = compiler.table_alias(table);
        let lock = Query::select()
            .expr(sql::raw("TRUE"))
            .from_as(mapping[table].name.clone(), alias.clone())
            .and_where(compiler.column(table, &alias, mapping[table].key[0]).eq(id.clone()))
            .lock_with_behavior(LockType::Update, LockBehavior::SkipLocked)
            .take();
        sql::when(id.is_not_null(), sql::subquery(lock), None)
    });
    let page = Query::select()
        .exprs((0..=model.aggregates.len()).map(|index| sql::cast(cell(index), SqlType::Text)))
        .from_subquery(candidates, due.clone())
        .and_where(sql::first_of(locks.collect()))
        .limit(batch.into())
        .to_string(PostgresQueryBuilder);
    Sql::finish(compiler, &[], &page)
}

/// The due times up to the instant that is bound as `now()`: the earliest, or all of them.
///
/// A worker need not look past its next safety-net poll. With that bound this is the same search as the
/// claim's, and the same indexes serve it on every layout.
pub(super) fn due_times<'a>(
    compiler: &'a Compiler<'a>,
    scheduler: &Scheduler,
    indexes: &Indexes,
    earliest: bool,
) -> Sql {
    let branches = Duty::all(scheduler).flat_map(|duty| {
        duty.due_branches(compiler, scheduler, Some(indexes), |branch, _| {
            branch.term(&duty.trigger().due, branch.instance)
        })
    });
    let selects = branches.map(|(branch, due)| {
        let mut select = branch.select();
        if earliest {
            select.order_by_expr(due.expr.clone(), Order::Asc).limit(1);
        }
        sql::select_all(select.expr_as(due.native().expr, "due").take(), &compiler.alias("branch"))
    });
    let mut times = sql::union_all(selects);
    if earliest {
        times.order_by_expr(Expr::col("due"), Order::Asc).limit(1);
    }
    Sql::finish(compiler, &[], &times.to_string(PostgresQueryBuilder))
}
