//! Expressions of the model as SQL with the same meaning, wherever their fields are stored.

use persistbench_model::{
    self as model, ArithmeticOp, CompareOp, ExprKind, Path, ScalarType, TimeUnit, Type, Value,
};
use sea_query::{BinOper, Expr, ExprTrait, Query};

use super::Input;
use super::branch::{Branch, NodeId, Spot};
use super::trace::Touch;
use crate::mapping::Slot;
use crate::sql::{self, SqlType};
use crate::wire::Wire;

const INSTANT_FORMAT: &str = r#"YYYY-MM-DD"T"HH24:MI:SS.US"Z""#;

/// A scalar in SQL. In a document, uuids, dates and instants are text that sorts as they do. They stay
/// text for as long as they can: a cast costs time on every row, and one to a time cannot be indexed.
#[derive(Clone)]
pub(crate) struct Term {
    pub expr: Expr,
    pub ty: Type,
    pub as_text: bool,
}

fn is_text_in_documents(ty: Type) -> bool {
    matches!(ty, Type::Scalar(ScalarType::Uuid | ScalarType::Date | ScalarType::Timestamp))
}

impl Term {
    fn new(expr: Expr, ty: Type) -> Term {
        Term { expr, ty, as_text: false }
    }

    pub fn native(self) -> Term {
        if self.as_text { Term::new(sql::cast(self.expr, self.ty.into()), self.ty) } else { self }
    }

    /// Spelled as in a document.
    pub fn spelled(self) -> Term {
        let expr = match self.ty.scalar() {
            _ if self.as_text => return self,
            Some(ScalarType::Uuid) => sql::cast(self.expr, SqlType::Text),
            Some(ScalarType::Date) => sql::call("to_char", [self.expr, sql::text("YYYY-MM-DD")]),
            Some(ScalarType::Timestamp) => sql::call(
                "to_char",
                [sql::binary(self.expr, "AT TIME ZONE", sql::text("UTC")), sql::text(INSTANT_FORMAT)],
            ),
            _ => return self,
        };
        Term { expr: sql::collate(expr, "C"), ty: self.ty, as_text: true }
    }

    /// In a document, most units are a prefix of the text, which is far cheaper than parsing it.
    fn truncated(self, unit: TimeUnit) -> Term {
        const START: &str = "0001-01-01T00:00:00.000000Z";
        let kept = match (unit, self.ty == Type::TIMESTAMP) {
            (TimeUnit::Year, _) => Some(4),
            (TimeUnit::Month, _) => Some(7),
            (TimeUnit::Week | TimeUnit::Quarter, _) => None,
            (TimeUnit::Day, _) | (_, false) => Some(10),
            (TimeUnit::Hour, true) => Some(13),
            (TimeUnit::Minute, true) => Some(16),
            (TimeUnit::Second, true) => Some(19),
        };
        if let Some(kept) = kept.filter(|_| self.as_text) {
            let start = sql::call("left", [self.expr, sql::integer(kept as i64)]);
            return Term {
                expr: sql::binary(start, "||", sql::text(&START[kept..])),
                ty: Type::TIMESTAMP,
                as_text: true,
            };
        }
        let instant = if self.ty == Type::TIMESTAMP {
            self.native().expr
        } else {
            sql::cast(self.expr, SqlType::Timestamptz)
        };
        Term::new(sql::call("date_trunc", [sql::text(unit.name()), instant]), Type::TIMESTAMP)
    }

    pub fn sql_type(&self) -> SqlType {
        if self.as_text { SqlType::Text } else { self.ty.into() }
    }

    pub fn wire(&self) -> Wire {
        match self.ty {
            Type::Scalar(scalar) if self.as_text => Wire::Text(scalar),
            Type::Scalar(scalar) => Wire::Native(scalar),
            other => Wire::Json(other),
        }
    }

    /// Brings terms of one type to one form, so that they can share a column.
    pub fn alike<'t>(terms: impl IntoIterator<Item = &'t mut Term>) {
        let terms: Vec<_> = terms.into_iter().collect();
        if terms.iter().any(|term| !term.as_text) {
            terms.into_iter().for_each(|term| *term = term.clone().native());
        }
    }
}

pub(crate) fn comparison(op: CompareOp) -> BinOper {
    match op {
        CompareOp::Eq => BinOper::Equal,
        CompareOp::Ne => BinOper::NotEqual,
        CompareOp::Lt => BinOper::SmallerThan,
        CompareOp::Le => BinOper::SmallerThanOrEqual,
        CompareOp::Gt => BinOper::GreaterThan,
        CompareOp::Ge => BinOper::GreaterThanOrEqual,
    }
}

/// Where a date is bounded by an instant or the reverse, the bound of its own type that means the same.
/// In a document the two are spelled differently, and a cast would keep an index from serving.
pub(crate) fn in_subjects_type(ty: Type, op: CompareOp, operand: &model::Expr) -> Option<model::Expr> {
    let converted =
        |operand: model::Expr| Some(model::Expr { kind: ExprKind::Convert(Box::new(operand)), ty });
    match (ty.scalar()?, operand.ty.scalar()?, op) {
        (ScalarType::Timestamp, ScalarType::Date, _)
        | (ScalarType::Date, ScalarType::Timestamp, CompareOp::Le | CompareOp::Gt) => {
            converted(operand.clone())
        }
        (ScalarType::Date, ScalarType::Timestamp, CompareOp::Lt | CompareOp::Ge) => {
            let nearly_a_day = Value::Interval(model::Interval { months: 0, micros: model::time::DAY - 1 });
            let nearly_a_day =
                Box::new(model::Expr { kind: ExprKind::Literal(nearly_a_day), ty: Type::Interval });
            converted(model::Expr {
                kind: ExprKind::Arithmetic(ArithmeticOp::Add, Box::new(operand.clone()), nearly_a_day),
                ty: operand.ty,
            })
        }
        _ => None,
    }
}

fn literal(value: &Value, ty: Type) -> Expr {
    match value {
        Value::Null => sql::null(ty.into()),
        Value::Bool(flag) => sql::raw(if *flag { "TRUE" } else { "FALSE" }),
        Value::Int(number) if *number != i64::MIN => sql::integer(*number),
        Value::Text(text) => sql::text(text),
        _ => sql::cast(sql::text(&value.to_string()), ty.into()),
    }
}

impl Branch<'_> {
    pub fn condition(&mut self, expr: &model::Expr, here: NodeId) -> Expr {
        self.term(expr, here).expr
    }

    /// In the expression's own SQL type, as a column of a result or a union needs it.
    pub fn typed(&mut self, expr: &model::Expr, here: NodeId) -> Term {
        let term = self.term(expr, here);
        match expr.kind {
            ExprKind::Literal(Value::Int(_) | Value::Text(_)) => {
                Term::new(sql::cast(term.expr, expr.ty.into()), expr.ty)
            }
            _ => term,
        }
    }

    pub fn term(&mut self, expr: &model::Expr, here: NodeId) -> Term {
        let sql = match &expr.kind {
            ExprKind::Literal(value) => literal(value, expr.ty),
            ExprKind::Parameter(index) => self.compiler.input(Input::Parameter(*index), expr.ty.into()),
            ExprKind::Now => self.compiler.input(Input::Now, SqlType::Timestamptz),
            ExprKind::Path(path) => return self.path_term(path, expr.ty, here),
            ExprKind::Compare(..)
                if let Some((subject, op, operand)) = expr.as_bound()
                    && let Some(operand) = in_subjects_type(subject.ty, op, operand)
                    && self.term(subject, here).as_text =>
            {
                let (subject, mut operand) = self.comparands(subject, &[&operand], here);
                subject.binary(comparison(op), operand.remove(0))
            }
            ExprKind::Compare(op, left, right) => {
                let (left, mut right) = self.comparands(left, &[right], here);
                left.binary(comparison(*op), right.remove(0))
            }
            ExprKind::IsDistinct(left, right) => {
                let (left, mut right) = self.comparands(left, &[right], here);
                sql::binary(left, "IS DISTINCT FROM", right.remove(0))
            }
            ExprKind::In(subject, list) => {
                let (subject, list) = self.comparands(subject, &list.iter().collect::<Vec<_>>(), here);
                subject.is_in(list)
            }
            ExprKind::Like(text, pattern) => {
                let (text, mut pattern) = self.comparands(text, &[pattern], here);
                text.binary(BinOper::Like, pattern.remove(0))
            }
            ExprKind::IsNull(inner) => self.null_test(inner, here, true),
            ExprKind::Not(inner) => match &inner.kind {
                ExprKind::IsNull(inner) => self.null_test(inner, here, false),
                _ => self.condition(inner, here).not(),
            },
            ExprKind::And(parts) => {
                sql::all(parts.iter().map(|part| self.condition(part, here)).collect::<Vec<_>>())
            }
            ExprKind::Or(parts) => {
                sql::any(parts.iter().map(|part| self.condition(part, here)).collect::<Vec<_>>())
            }
            ExprKind::Lower(text) => {
                sql::collate(sql::call("lower", [sql::collate(self.term(text, here).expr, "und-x-icu")]), "C")
            }
            ExprKind::Arithmetic(op, left, right) => self.arithmetic(*op, [left, right], expr.ty, here),
            ExprKind::Convert(inner) => sql::cast(self.term(inner, here).native().expr, expr.ty.into()),
            ExprKind::Has(list, condition) => {
                let list = self.node_at(here, list);
                if let Some(test) = self.array_has(list, condition) {
                    return Term::new(test, expr.ty);
                }
                let (mut select, ()) = self.subquery(|branch| {
                    let (item, _) = branch.items(list, false);
                    for conjunct in condition.conjuncts() {
                        let conjunct = branch.condition(conjunct, item);
                        branch.restrict(conjunct);
                    }
                });
                Expr::exists(select.expr(sql::integer(1)).take())
            }
            ExprKind::Length(list) => {
                let list = self.node_at(here, list);
                self.length(list)
            }
            ExprKind::Truncate(unit, time) => return self.term(time, here).truncated(*unit),
            ExprKind::Across(crossing) => {
                let there = self.referent(crossing, here);
                return self.term(&crossing.inner, there);
            }
            ExprKind::Position => {
                sql::cast(self.position.clone().unwrap_or_else(|| sql::integer(0)), SqlType::Int8)
            }
            ExprKind::Aggregate(_, Some(argument)) => return self.typed(argument, here),
            ExprKind::Aggregate(_, None) => sql::raw("TRUE"),
        };
        Term::new(sql, expr.ty)
    }

    fn path_term(&mut self, path: &Path, ty: Type, here: NodeId) -> Term {
        let mut alternatives: Vec<_> =
            self.follow(here, path).into_iter().map(|node| self.scalar(node, ty)).collect();
        Term::alike(&mut alternatives);
        let as_text = alternatives.iter().all(|term| term.as_text);
        Term { expr: sql::first_of(alternatives.into_iter().map(|term| term.expr).collect()), ty, as_text }
    }

    pub fn scalar(&mut self, node: NodeId, ty: Type) -> Term {
        match self.spot(node) {
            Spot::Copy { row, column } => Term::new(self.copy(row, &column), ty),
            Spot::Element { value, .. } => {
                self.touched.push(Touch::Beyond);
                Term::new(value, ty)
            }
            Spot::Stored { row, slot: &(Slot::Column(column) | Slot::Json(column)) } => {
                Term::new(self.column(row, column), ty)
            }
            // A JSON null becomes an SQL null through `->>`, but not through `->`.
            Spot::Json(json) => match SqlType::from(ty) {
                SqlType::Jsonb => Term::new(sql::call("nullif", [self.json(&json), sql::text("null")]), ty),
                SqlType::Text => Term::new(sql::collate(self.extract(&json, "->>"), "C"), ty),
                _ if is_text_in_documents(ty) => {
                    Term { expr: sql::collate(self.extract(&json, "->>"), "C"), ty, as_text: true }
                }
                other => Term::new(sql::cast(self.extract(&json, "->>"), other), ty),
            },
            Spot::Stored { .. } => unreachable!("objects and lists in tables are fetched, not compared"),
        }
    }

    /// The two sides of a comparison in one form.
    fn comparands(&mut self, left: &model::Expr, rights: &[&model::Expr], here: NodeId) -> (Expr, Vec<Expr>) {
        let sides: Vec<_> = std::iter::once(left).chain(rights.iter().copied()).collect();
        let data: Vec<_> =
            sides.iter().map(|side| (!side.is_constant()).then(|| self.term(side, here))).collect();
        let all_constant = data.iter().all(Option::is_none);
        let as_text = !all_constant
            && data.iter().flatten().all(|term| term.as_text)
            && sides.iter().all(|side| side.ty == left.ty);
        let mut rendered = sides.iter().zip(data).map(|(side, term)| match (term, as_text) {
            (Some(term), true) => term.expr,
            (Some(term), false) => term.native().expr,
            (None, true) => self.constant_text(side, here),
            (None, false) if all_constant && SqlType::from(side.ty) == SqlType::Text => {
                sql::collate(self.term(side, here).expr, "C")
            }
            (None, false) => self.term(side, here).expr,
        });
        (rendered.next().unwrap_or_else(|| sql::raw("NULL")), rendered.collect())
    }

    /// A constant as a document spells it.
    pub fn constant_text(&mut self, constant: &model::Expr, here: NodeId) -> Expr {
        match &constant.kind {
            ExprKind::Literal(Value::Null) => sql::null(SqlType::Text),
            ExprKind::Literal(value) => sql::text(&value.to_string()),
            ExprKind::Parameter(index) => self.compiler.input(Input::Parameter(*index), SqlType::Text),
            ExprKind::Now => self.compiler.input(Input::Now, SqlType::Text),
            // As a subquery it is worked out once, not for every row.
            _ => sql::subquery(Query::select().expr(self.term(constant, here).spelled().expr).take()),
        }
    }

    /// A value for storing in a document.
    pub fn jsonb(&mut self, expr: &model::Expr, here: NodeId) -> Expr {
        let value = match expr.kind {
            ExprKind::Parameter(_) | ExprKind::Now if is_text_in_documents(expr.ty) => {
                self.constant_text(expr, here)
            }
            _ => self.typed(expr, here).spelled().expr,
        };
        sql::call("to_jsonb", [value])
    }

    fn null_test(&mut self, subject: &model::Expr, here: NodeId, wanted: bool) -> Expr {
        let tested = match self.node_of(subject, here) {
            Some(node) => match (self.spot(node), SqlType::from(subject.ty)) {
                (Spot::Stored { slot: Slot::Inline(_), .. }, _) => match self.guard(node) {
                    Some((column, _)) => column,
                    None => return sql::raw(if wanted { "FALSE" } else { "TRUE" }),
                },
                (Spot::Json(json), ty) if ty != SqlType::Jsonb => self.extract(&json, "->>"),
                _ => self.scalar(node, subject.ty).expr,
            },
            None => self.typed(subject, here).expr,
        };
        if wanted { tested.is_null() } else { tested.is_not_null() }
    }

    fn arithmetic(&mut self, op: ArithmeticOp, sides: [&model::Expr; 2], ty: Type, here: NodeId) -> Expr {
        let is_date = |ty: Type| ty == Type::Scalar(ScalarType::Date);
        let [left, right] = sides.map(|side| {
            let operand = self.term(side, here).native().expr;
            match side.ty {
                // A bare literal would make it 32-bit arithmetic.
                Type::INT
                    if ty == Type::INT
                        && sides.iter().all(|side| matches!(side.kind, ExprKind::Literal(_))) =>
                {
                    sql::cast(operand, SqlType::Int8)
                }
                Type::INT if is_date(ty) => sql::cast(operand, SqlType::Int4),
                _ if is_date(side.ty) && ty == Type::TIMESTAMP => sql::cast(operand, SqlType::Timestamptz),
                _ => operand,
            }
        });
        let result = match op {
            ArithmeticOp::Add => left.add(right),
            ArithmeticOp::Subtract => left.sub(right),
            ArithmeticOp::Multiply => left.mul(right),
        };
        if ty == Type::INT && is_date(sides[0].ty) { sql::cast(result, SqlType::Int8) } else { result }
    }
}
