//! Tests on a stored document that an index can serve, and that every document with a match passes.
//!
//! They only narrow a scan. The query's own condition is still applied to what they let through.

use itertools::Itertools;
use persistbench_model::{self as model, CompareOp};
use sea_query::{BinOper, Expr, ExprTrait, Order, Query};

use super::branch::{Branch, Nesting};
use super::expression::comparison;
use crate::mapping::{Slot, TableId};
use crate::sql;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Prefilter {
    pub table: TableId,
    pub test: Test,
}

/// What is asked of one value. The operands are constants.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Check {
    Compare(CompareOp, model::Expr),
    In(Vec<model::Expr>),
    Null(bool),
    Like(model::Expr),
}

/// Something worked out from a document's nested data, by a function or in a column.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Summary {
    pub name: String,
    pub in_column: bool,
    /// Its scalars are spelled as in the document.
    pub as_text: bool,
    /// It is one text, which compares by code point.
    pub collated: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Test {
    All(Vec<Test>),
    Any(Vec<Test>),
    /// A condition of the query that reads the document's top only.
    Itself(model::Expr),
    Holds(Summary),
    Compare(Summary, CompareOp, model::Expr),
    /// The summary is an array.
    HasAny(Summary, Vec<model::Expr>),
    /// The summary is texts joined together.
    Mentions(Summary, model::Expr),
    /// No more than the first `count` documents by the summary, and those that tie with them.
    AmongFirst {
        summary: Summary,
        descending: bool,
        count: u64,
    },
    /// The document, or one member, contains the value within these keys.
    Contains {
        member: Option<String>,
        nesting: Nesting,
        value: model::Expr,
    },
    JsonPath(String),
    /// A row of one of these side tables passes the checks on its columns.
    Beside(Vec<(String, Vec<(String, Check)>)>),
}

impl Branch<'_> {
    fn stored(&self, alias: &str, name: &str) -> Expr {
        self.compiler.named_column(alias, name)
    }

    fn document(&self, alias: &str) -> Expr {
        let table = &self.compiler.mapping[self.table_of(self.row_of(self.top))];
        let Slot::Json(column) = table.content else { unreachable!("only documents have prefilters") };
        self.stored(alias, &table.columns[column].name)
    }

    /// Also the expression of its index.
    pub fn summary(&self, summary: &Summary, alias: &str) -> Expr {
        if summary.in_column {
            return self.stored(alias, &summary.name);
        }
        let call = sql::call_named(&summary.name, [self.document(alias)]);
        if summary.collated { sql::collate(call, "C") } else { call }
    }

    /// Also the expression of its index.
    pub fn member(&self, member: Option<&str>, alias: &str) -> Expr {
        member
            .into_iter()
            .fold(self.document(alias), |document, member| sql::binary(document, "->", sql::text(member)))
    }

    fn operand(&mut self, constant: &model::Expr, as_text: bool) -> Expr {
        if as_text { self.constant_text(constant, self.top) } else { self.typed(constant, self.top).expr }
    }

    pub fn check(&mut self, subject: Expr, check: &Check) -> Expr {
        match check {
            Check::Compare(op, operand) => subject.binary(comparison(*op), self.operand(operand, false)),
            Check::In(list) => subject.is_in(list.iter().map(|item| self.operand(item, false)).collect_vec()),
            Check::Null(true) => subject.is_null(),
            Check::Null(false) => subject.is_not_null(),
            Check::Like(pattern) => subject.binary(BinOper::Like, self.operand(pattern, false)),
        }
    }

    pub fn test(&mut self, test: &Test) -> Expr {
        let row = self.row_of(self.top);
        let alias = self.alias(row);
        match test {
            Test::All(tests) => sql::all(tests.iter().map(|test| self.test(test)).collect_vec()),
            Test::Any(tests) => sql::any(tests.iter().map(|test| self.test(test)).collect_vec()),
            Test::Itself(condition) => self.condition(condition, self.instance),
            Test::Holds(summary) => self.summary(summary, &alias),
            Test::Compare(summary, op, operand) => {
                self.summary(summary, &alias).binary(comparison(*op), self.operand(operand, summary.as_text))
            }
            Test::HasAny(summary, values) => {
                let values = values.iter().map(|value| self.operand(value, summary.as_text)).collect_vec();
                sql::binary(self.summary(summary, &alias), "&&", sql::array(values))
            }
            Test::Mentions(summary, pattern) => {
                let anywhere = sql::binary(
                    sql::binary(sql::text("%"), "||", self.operand(pattern, false)),
                    "||",
                    sql::text("%"),
                );
                self.summary(summary, &alias).binary(BinOper::Like, anywhere)
            }
            Test::AmongFirst { summary, descending, count } => {
                let table = self.table_of(row);
                let other = self.compiler.table_alias(table);
                let (order, last, op) = if *descending {
                    (Order::Desc, "min", CompareOp::Ge)
                } else {
                    (Order::Asc, "max", CompareOp::Le)
                };
                let first = Query::select()
                    .expr_as(self.summary(summary, &other), "summary")
                    .from_as(self.compiler.mapping[table].name.clone(), other.clone())
                    .and_where(self.summary(summary, &other).is_not_null())
                    .order_by("summary", order)
                    .limit(*count)
                    .take();
                let bound = Query::select()
                    .expr(sql::call(last, [Expr::col("summary")]))
                    .from_subquery(first, "first")
                    .take();
                self.summary(summary, &alias).binary(comparison(op), sql::subquery(bound))
            }
            Test::Contains { member, nesting, value } => {
                sql::binary(self.member(member.as_deref(), &alias), "@>", self.pattern(nesting, value))
            }
            Test::JsonPath(path) => sql::binary(self.document(&alias), "@?", sql::text(path)),
            Test::Beside(probes) => {
                let owners = probes.iter().map(|(table, checks)| {
                    let side = self.compiler.alias("side");
                    let passes = checks
                        .iter()
                        .map(|(column, check)| self.check(sql::column(&side, column), check))
                        .collect_vec();
                    Query::select()
                        .expr(sql::column(&side, "owner"))
                        .from_as(table.clone(), side)
                        .and_where(sql::all(passes))
                        .take()
                });
                let owners = sql::array_of(sql::union_all(owners.collect_vec()));
                self.key(row).remove(0).0.eq(sql::call("ANY", [owners]))
            }
        }
    }
}
