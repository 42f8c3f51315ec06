//! An update or delete that the server does alone.
//!
//! The matching instances are found as a query finds them, together with the key of every row to change
//! and its new values. The changes then follow table by table.

use itertools::Itertools;
use persistbench_model::{self as model, Anchor, Change, Update, Value, Write};
use persistbench_record::Coupling;
use sea_query::{Expr, ExprTrait, PostgresQueryBuilder, Query};

use super::append::Extra;
use super::edits::RowEdit;
use super::matched::Matched;
use crate::compile::{Branch, Compiler, Inputs, Needs, cell_name};
use crate::sql;
use crate::wire::{Bound, Shredder};

/// Returns a row for each instance that it changed.
pub(crate) struct Updating {
    pub sql: String,
    pub coupling: Coupling,
    inputs: Inputs,
    extras: Vec<Extra>,
}

impl Updating {
    pub fn new<'a>(compiler: &'a Compiler<'a>, write: &Write) -> Updating {
        let mut extras = vec![];
        let sql = match &write.change {
            Change::Update(update) => update_sql(compiler, write, update, &mut extras),
            Change::Delete | Change::Insert { .. } => delete_sql(compiler, write),
        };
        let (inputs, coupling) = compiler.finish();
        Updating { sql, coupling, inputs, extras }
    }

    pub fn inputs(&self) -> &Inputs {
        &self.inputs
    }

    pub fn bind(
        &self,
        shredder: Shredder,
        arguments: &model::Arguments,
        appended: &[(Value, Value)],
    ) -> Vec<Bound> {
        let extras = self.extras.iter().flat_map(|extra| extra.bind(shredder, appended)).collect_vec();
        self.inputs.bind(shredder.model, arguments, &extras)
    }
}

fn delete_sql<'a>(compiler: &'a Compiler<'a>, write: &Write) -> String {
    let id_of = |branch: &mut Branch| branch.key(branch.row_of(branch.top)).remove(0).0;
    let (branch, id) =
        compiler.branches(write.entity, write.filter.as_ref(), Needs::default(), id_of).remove(0);
    let name = &compiler.mapping[branch.table_of(branch.row_of(branch.top))].name;
    let mut delete = Query::delete();
    match branch.lone_table() {
        Some((alias, condition)) => delete.from_table(sql::aliased(name, alias)).and_where(condition),
        None => delete
            .from_table(name.clone())
            .and_where(Expr::col("id").in_subquery(branch.select().expr(id).take())),
    };
    sql::with(&[], &(delete.to_string(PostgresQueryBuilder) + " RETURNING 1"))
}

pub(crate) fn needs_of(update: &Update) -> Needs {
    let mut needs = Needs { addresses: true, ..Needs::default() };
    for assignment in &update.set {
        needs.path(&assignment.target);
        needs.expr(&assignment.value);
    }
    if let Some(remove) = &update.remove {
        let outside =
            remove.matching.paths().into_iter().filter_map(|path| path.seen_from_outside(&remove.list));
        outside.for_each(|path| needs.path(&path));
    }
    needs
}

fn update_sql<'a>(
    compiler: &'a Compiler<'a>,
    write: &Write,
    update: &Update,
    extras: &mut Vec<Extra>,
) -> String {
    let id = model::Expr::id(compiler.model, write.entity, Anchor::Up(0));
    let mut equalities = write.filter.iter().flat_map(model::Expr::equalities);
    let at_most_one = equalities.any(|(subject, value)| *subject == id && value.ty == id.ty);
    let branches = compiler.branches(write.entity, write.filter.as_ref(), needs_of(update), |branch| {
        Matched::gather(branch, &id, update)
    });
    if let Some(append) = &update.append {
        let place = compiler.model.places_of(write.entity)[0];
        let item = append
            .list
            .field_from(compiler.model, place)
            .map(|(holder, field)| compiler.model[compiler.model[holder].ty].fields[field].item);
        extras.extend(item.map(Extra::Documents));
    }
    if let [(branch, matched)] = &branches[..]
        && let (Some((alias, condition)), [(_, edit)]) = (branch.lone_table(), &matched.rows[..])
        && matched.removals.is_empty()
        && matched.entries.is_empty()
        && matched.appending.is_none()
    {
        return sql::with(&[], &edit.directly(compiler, &matched.cells, alias, condition));
    }

    let (named, locked) = change_matched(compiler, &branches, at_most_one, extras);
    let changed = locked.into_iter().map(|name| Query::select().expr(sql::integer(1)).from(name).take());
    sql::with(&named, &sql::union_all(changed).to_string(PostgresQueryBuilder))
}

/// The WITH queries that make the changes, and for each branch the name of the one that holds the cells
/// of the instances that were changed.
pub(crate) fn change_matched<'a>(
    compiler: &'a Compiler<'a>,
    branches: &[(Branch<'a>, Matched<'a>)],
    at_most_one: bool,
    extras: &mut Vec<Extra>,
) -> (Vec<(String, String)>, Vec<String>) {
    let mut named = Vec::new();
    let mut found = Vec::new();
    for (branch, matched) in branches {
        let (mut select, name) = (branch.select(), compiler.alias("matched"));
        for (index, (value, _)) in matched.cells.0.iter().enumerate() {
            select.expr_as(value.clone(), cell_name(index));
        }
        named.push((name.clone(), select.to_string(PostgresQueryBuilder)));
        found.push(name);
    }
    let update_tables = |sources: &[String], roots: bool, named: &mut Vec<(String, String)>| {
        let edits = branches.iter().zip(sources).flat_map(|((_, matched), source)| {
            matched.rows.iter().map(move |(_, edit)| (source.as_str(), matched, edit))
        });
        let by_table = edits
            .filter(|(.., edit)| edit.version.is_some() == roots)
            .into_group_map_by(|(.., edit)| edit.table);
        let by_table = by_table.into_iter().sorted_by_key(|(table, _)| *table);
        let updated = by_table.map(|(table, edits)| {
            let name = compiler.alias(&format!("update_{}", compiler.mapping[table].label));
            named.push((name.clone(), RowEdit::together(compiler, &edits, at_most_one)));
            (table, name)
        });
        updated.collect_vec()
    };
    let bumped = update_tables(&found, true, &mut named);
    let mut locked = Vec::new();
    for ((_, matched), source) in branches.iter().zip(&found) {
        let passed = matched.rows.iter().filter_map(|(_, edit)| {
            let (_, update) = bumped.iter().find(|(table, _)| *table == edit.table)?;
            let ids = Query::select().column("id").from(update.clone()).take();
            Some(sql::column(source, &cell_name(edit.key[0])).in_subquery(ids))
        });
        let name = compiler.alias("locked");
        let select =
            Query::select().expr(sql::raw("*")).from(source.clone()).and_where(sql::any(passed)).take();
        named.push((name.clone(), select.to_string(PostgresQueryBuilder)));
        locked.push(name);
    }
    update_tables(&locked, false, &mut named);
    for ((_, matched), source) in branches.iter().zip(&locked) {
        for removal in &matched.removals {
            named.push((
                compiler.alias(&format!("delete_{}", compiler.mapping[removal.link.table].label)),
                removal.sql(compiler, source),
            ));
        }
        named.extend(matched.entries.iter().flat_map(|entry| entry.statements(compiler, source)));
        if let Some(appending) = &matched.appending {
            named.extend(appending.inserts(compiler, matched, source, extras));
        }
    }
    (named, locked)
}
