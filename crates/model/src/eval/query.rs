//! A query's answer, gathered from matching instances in any order and in parts that merge.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::arithmetic::{calculate, convert};
use super::{EvalError, Evaluator, Scope};
use crate::expr::{AggregateFn, ArithmeticOp, Expr, ExprKind};
use crate::value::Value;
use crate::workload::{Query, SortKey};

/// One value for each of the query's columns.
pub type Row = Vec<Value>;

pub struct Answer<'a> {
    query: &'a Query,
    /// Each holds the columns and then the sort keys.
    rows: Vec<Row>,
    groups: BTreeMap<Vec<Value>, Row>,
}

impl<'a> Answer<'a> {
    pub fn new(query: &'a Query) -> Answer<'a> {
        Answer { query, rows: vec![], groups: BTreeMap::new() }
    }

    fn expressions(query: &Query) -> impl Iterator<Item = &Expr> {
        query.outputs().take(query.columns.len() + query.order.len())
    }

    pub fn add(&mut self, evaluator: &Evaluator, instance: &Scope) -> Result<(), EvalError> {
        let value = |expr: &Expr| {
            let value = evaluator.value(expr, instance)?;
            match expr.kind {
                ExprKind::Aggregate(AggregateFn::Count, _) => Ok(Value::Int((!value.is_null()).into())),
                ExprKind::Aggregate(AggregateFn::Sum, _) => convert(&value, expr.ty),
                _ => Ok(value.into_owned()),
            }
        };
        let row = Answer::expressions(self.query).map(value).collect::<Result<Row, _>>()?;
        match &self.query.group_by {
            Some(keys) => self.add_to_group(keys.iter().map(value).collect::<Result<_, _>>()?, row),
            None => {
                self.rows.push(row);
                Ok(())
            }
        }
    }

    fn add_to_group(&mut self, key: Vec<Value>, row: Row) -> Result<(), EvalError> {
        let totals = match self.groups.entry(key) {
            Entry::Occupied(group) => group.into_mut(),
            Entry::Vacant(group) => {
                group.insert(row);
                return Ok(());
            }
        };
        for ((expr, total), value) in Answer::expressions(self.query).zip(totals).zip(row) {
            let ExprKind::Aggregate(function, _) = expr.kind else { continue };
            *total = match function {
                _ if value.is_null() => continue,
                _ if total.is_null() => value,
                AggregateFn::Count | AggregateFn::Sum => calculate(ArithmeticOp::Add, total, &value)?,
                AggregateFn::Min => value.min(std::mem::take(total)),
                AggregateFn::Max => value.max(std::mem::take(total)),
            };
        }
        Ok(())
    }

    pub fn merge(&mut self, other: Answer) -> Result<(), EvalError> {
        self.rows.extend(other.rows);
        if let Some(limit) = self.query.limit
            && self.rows.len() as u64 > 2 * (self.query.offset + limit)
        {
            self.sort();
            self.rows.truncate((self.query.offset + limit) as usize);
        }
        other.groups.into_iter().try_for_each(|(key, row)| self.add_to_group(key, row))
    }

    /// The rows held so far.
    pub fn size(&self) -> usize {
        self.rows.len() + self.groups.len()
    }

    fn sort(&mut self) {
        let (order, first_key) = (&self.query.order, self.query.columns.len());
        self.rows.sort_by(|a, b| {
            let keys = order.iter().zip(a[first_key..].iter().zip(&b[first_key..]));
            keys.map(|(key, (a, b))| key_order(key, a, b))
                .find(|order| order.is_ne())
                .unwrap_or(Ordering::Equal)
        });
    }

    /// In the query's order, if it has one.
    pub fn finish(mut self) -> Vec<Row> {
        let query = self.query;
        self.rows.extend(std::mem::take(&mut self.groups).into_values());
        if self.rows.is_empty() && query.group_by.as_ref().is_some_and(Vec::is_empty) {
            let of_nothing = |expr: &Expr| match expr.kind {
                ExprKind::Aggregate(AggregateFn::Count, _) => Value::Int(0),
                _ => Value::Null,
            };
            self.rows.push(Answer::expressions(query).map(of_nothing).collect());
        }
        self.sort();
        let page =
            self.rows.into_iter().skip(query.offset as usize).take(query.limit.unwrap_or(u64::MAX) as usize);
        page.map(|mut row| {
            row.truncate(query.columns.len());
            row
        })
        .collect()
    }
}

fn key_order(key: &SortKey, a: &Value, b: &Value) -> Ordering {
    let reversed = if a.is_null() || b.is_null() { key.nulls_first } else { key.descending };
    if reversed { b.cmp(a) } else { a.cmp(b) }
}
