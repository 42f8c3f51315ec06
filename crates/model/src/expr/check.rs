//! A syntax tree to a typed expression. Literals and parameters take the type of what they meet.

use sqlparser::ast::{self, BinaryOperator as Binary, UnaryOperator as Unary};

use super::operators::{arithmetic_type, comparable, storable};
use super::parse::FORMS;
use super::{AggregateFn, ArithmeticOp, CompareOp, Expr, ExprError, ExprKind, Path, Site, Type};
use crate::model::{Model, ScalarType};
use crate::problem::{clip, suggest};
use crate::time::parse_interval;
use crate::value::Value;

const MAX_DEPTH: usize = 64;

type Checked = Result<Expr, ExprError>;

/// An operation's parameters, in order of first use.
pub(crate) type ParameterTable = Vec<(String, ScalarType)>;

pub(crate) struct Checker<'a> {
    model: &'a Model,
    site: Site,
    /// `None` where parameters make no sense.
    parameters: Option<&'a mut ParameterTable>,
    depth: usize,
}

impl<'a> Checker<'a> {
    pub fn new(model: &'a Model, site: Site, parameters: Option<&'a mut ParameterTable>) -> Checker<'a> {
        Checker { model, site, parameters, depth: 0 }
    }

    pub fn condition(&mut self, node: &ast::Expr) -> Checked {
        let expr = self.check(node, Some(Type::BOOL))?;
        if expr.ty != Type::BOOL {
            return Err(self.misfit(node, expr.ty, "a condition is needed here; compare it with something"));
        }
        Ok(expr)
    }

    /// A value for a field of type `target`.
    pub fn stored(&mut self, node: &ast::Expr, target: Type) -> Checked {
        let expr = self.check(node, Some(target))?;
        match (expr.ty, target) {
            (Type::Scalar(from), Type::Scalar(to)) if from == to || (from.is_text() && to.is_text()) => {
                Ok(expr)
            }
            (Type::Scalar(from), Type::Scalar(to)) if storable(from, to) => {
                Ok(Expr { kind: ExprKind::Convert(Box::new(expr)), ty: target })
            }
            (_, Type::Object(_)) if expr.kind == ExprKind::Literal(Value::Null) => Ok(expr),
            (_, Type::Object(_)) => {
                Err(ExprError::new("an object can only be set to null; set its fields one by one"))
            }
            (_, Type::List(_)) => Err(ExprError::new("a list cannot be set; use `append` and `remove`")),
            _ => Err(self.misfit(node, expr.ty, &format!("the field holds {}", target.name(self.model)))),
        }
    }

    /// A column or sort key, which alone may be an aggregate.
    pub fn output(&mut self, node: &ast::Expr) -> Checked {
        let aggregate = match node {
            ast::Expr::Function(function) => {
                aggregate_named(&function_name(function)).map(|found| (found, function))
            }
            _ => None,
        };
        let Some((aggregate, function)) = aggregate else { return self.check(node, None) };
        let argument = match (aggregate, &arguments(function)?[..]) {
            (AggregateFn::Count, [None]) => None,
            (_, [Some(argument)]) => Some(self.check(argument, None)?),
            _ => return Err(ExprError::at(node, format!("`{}` takes one argument", function.name))),
        };
        let ty = match (aggregate, argument.as_ref().map_or(Type::INT, |argument| argument.ty)) {
            (AggregateFn::Count, Type::Scalar(_)) => Type::INT,
            (AggregateFn::Sum, Type::Scalar(ScalarType::Int)) => Type::Scalar(ScalarType::Decimal),
            (AggregateFn::Sum, Type::Scalar(number)) if number.is_number() => Type::Scalar(number),
            (AggregateFn::Min | AggregateFn::Max, ty) if comparable(ty, ty) => ty,
            (_, ty) => {
                let message =
                    format!("`{}` cannot take a value of type {}", function.name, ty.name(self.model));
                return Err(ExprError::at(node, message));
            }
        };
        Ok(Expr { kind: ExprKind::Aggregate(aggregate, argument.map(Box::new)), ty })
    }

    pub fn check(&mut self, node: &ast::Expr, hint: Option<Type>) -> Checked {
        if self.depth == MAX_DEPTH {
            return Err(ExprError::new(
                "this expression has more than the limit of 64 steps inside one another",
            ));
        }
        self.depth += 1;
        let checked = self.dispatch(node, hint);
        self.depth -= 1;
        checked
    }

    fn dispatch(&mut self, node: &ast::Expr, hint: Option<Type>) -> Checked {
        use ast::Expr as Node;
        match node {
            Node::Identifier(name) => self.site.path(self.model, std::slice::from_ref(name)),
            Node::CompoundIdentifier(names) if !names.is_empty() => self.site.path(self.model, names),
            Node::Nested(inner) | Node::UnaryOp { op: Unary::Plus, expr: inner } => self.check(inner, hint),
            Node::Value(value) => self.literal(&value.value, hint),
            Node::Interval(interval) => self.check(&interval.value, Some(Type::Interval)),
            Node::TypedString(typed) => {
                let ty = match typed.data_type {
                    ast::DataType::Date => ScalarType::Date,
                    ast::DataType::Uuid => ScalarType::Uuid,
                    _ => ScalarType::Timestamp,
                };
                self.literal(&typed.value.value, Some(Type::Scalar(ty)))
            }
            Node::UnaryOp { op: Unary::Not, expr } => Ok(not(self.condition(expr)?, true)),
            Node::UnaryOp { op: Unary::Minus, expr } => match &**expr {
                Node::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => {
                    number(&format!("-{digits}"), hint)
                }
                _ => self.arithmetic(node, ArithmeticOp::Multiply, &number_node("-1"), expr, hint),
            },
            Node::BinaryOp { left, op, right } => self.binary(node, left, op, right, hint),
            Node::IsNull(inner) | Node::IsNotNull(inner) => {
                let subject = self.check(inner, None)?;
                if let Type::List(_) = subject.ty {
                    return Err(ExprError::at(
                        inner,
                        format!("a list is never null; write length({inner}) = 0"),
                    ));
                }
                Ok(not(
                    Expr::condition(ExprKind::IsNull(Box::new(subject))),
                    matches!(node, Node::IsNotNull(_)),
                ))
            }
            Node::IsDistinctFrom(left, right) => self.distinct(left, right, false),
            Node::IsNotDistinctFrom(left, right) => self.distinct(left, right, true),
            Node::IsTrue(inner) => self.distinct(inner, &boolean_node(true), true),
            Node::IsNotTrue(inner) => self.distinct(inner, &boolean_node(true), false),
            Node::IsFalse(inner) => self.distinct(inner, &boolean_node(false), true),
            Node::IsNotFalse(inner) => self.distinct(inner, &boolean_node(false), false),
            Node::In { expr, target: ast::InTarget::List(list), negated, .. } => {
                Ok(not(self.membership(expr, list)?, *negated))
            }
            Node::Between { expr, negated, low, high } => {
                let bounds =
                    vec![self.compare(CompareOp::Ge, expr, low)?, self.compare(CompareOp::Le, expr, high)?];
                Ok(not(Expr::condition(ExprKind::And(bounds)), *negated))
            }
            Node::Like { negated, any: false, expr, pattern, escape_char: None } => {
                Ok(not(self.like(expr, pattern, |text| text)?, *negated))
            }
            Node::ILike { negated, any: false, expr, pattern, escape_char: None } => {
                Ok(not(self.like(expr, pattern, lower)?, *negated))
            }
            Node::Function(function) => self.call(function),
            _ => Err(unsupported(node)),
        }
    }

    fn binary(
        &mut self,
        node: &ast::Expr,
        left: &ast::Expr,
        op: &Binary,
        right: &ast::Expr,
        hint: Option<Type>,
    ) -> Checked {
        match op {
            Binary::And => Ok(Expr::condition(ExprKind::And(self.junction(node, op)?))),
            Binary::Or => Ok(Expr::condition(ExprKind::Or(self.junction(node, op)?))),
            Binary::Eq => self.compare(CompareOp::Eq, left, right),
            Binary::NotEq => self.compare(CompareOp::Ne, left, right),
            Binary::Lt => self.compare(CompareOp::Lt, left, right),
            Binary::LtEq => self.compare(CompareOp::Le, left, right),
            Binary::Gt => self.compare(CompareOp::Gt, left, right),
            Binary::GtEq => self.compare(CompareOp::Ge, left, right),
            Binary::Plus => self.arithmetic(node, ArithmeticOp::Add, left, right, hint),
            Binary::Minus => self.arithmetic(node, ArithmeticOp::Subtract, left, right, hint),
            Binary::Multiply => self.arithmetic(node, ArithmeticOp::Multiply, left, right, hint),
            _ => Err(ExprError::at(op, format!("the operator `{op}` is not supported; {FORMS}"))),
        }
    }

    /// A chain of one operator, flat, so that a long one costs no depth.
    fn junction(&mut self, mut node: &ast::Expr, joiner: &Binary) -> Result<Vec<Expr>, ExprError> {
        let mut operands = Vec::new();
        while let ast::Expr::BinaryOp { left, op, right } = node
            && op == joiner
        {
            operands.push(&**right);
            node = left;
        }
        operands.push(node);
        operands.reverse();
        // In `:x is null or a = :x`, only the second operand gives the parameter its type.
        let (tests, others): (Vec<_>, Vec<_>) = operands.into_iter().enumerate().partition(|(_, operand)| {
            matches!(operand, ast::Expr::IsNull(inner) | ast::Expr::IsNotNull(inner) if takes_any_type(inner))
        });
        let mut checked = (others.into_iter().chain(tests))
            .map(|(index, operand)| Ok((index, self.condition(operand)?)))
            .collect::<Result<Vec<_>, ExprError>>()?;
        checked.sort_by_key(|(index, _)| *index);
        Ok(checked.into_iter().map(|(_, operand)| operand).collect())
    }

    /// Checks first the side that knows its own type.
    fn pair(
        &mut self,
        left: &ast::Expr,
        right: &ast::Expr,
        hint: Option<Type>,
        hint_from: impl Fn(Type) -> Type,
    ) -> Result<(Expr, Expr), ExprError> {
        let swap = takes_any_type(left) && !takes_any_type(right);
        let (first, second) = if swap { (right, left) } else { (left, right) };
        let first = self.check(first, hint)?;
        let second = self.check(second, Some(hint_from(first.ty)))?;
        Ok(if swap { (second, first) } else { (first, second) })
    }

    fn comparands(
        &mut self,
        left: &ast::Expr,
        right: &ast::Expr,
    ) -> Result<(Box<Expr>, Box<Expr>), ExprError> {
        let (a, b) = self.pair(left, right, None, |ty| ty)?;
        if !comparable(a.ty, b.ty) {
            let advice = match (a.ty, b.ty) {
                (Type::List(_), _) | (_, Type::List(_)) => {
                    "; ask about a list's items with has(list, condition)"
                }
                (Type::Object(_), _) | (_, Type::Object(_)) => "; compare its fields, or use `is null`",
                (Type::Scalar(ScalarType::Json), _) => "; json is kept whole, so only `is null` applies",
                _ => "",
            };
            let (a, b) = (a.ty.name(self.model), b.ty.name(self.model));
            let message = format!("cannot compare `{left}` ({a}) with `{right}` ({b}){advice}");
            return Err(ExprError::at(right, message));
        }
        Ok((Box::new(a), Box::new(b)))
    }

    fn compare(&mut self, op: CompareOp, left: &ast::Expr, right: &ast::Expr) -> Checked {
        let (left, right) = self.comparands(left, right)?;
        Ok(Expr::condition(ExprKind::Compare(op, left, right)))
    }

    fn distinct(&mut self, left: &ast::Expr, right: &ast::Expr, negated: bool) -> Checked {
        let (left, right) = self.comparands(left, right)?;
        Ok(not(Expr::condition(ExprKind::IsDistinct(left, right)), negated))
    }

    fn membership(&mut self, subject: &ast::Expr, list: &[ast::Expr]) -> Checked {
        let mut pairs =
            list.iter().map(|item| self.comparands(subject, item)).collect::<Result<Vec<_>, _>>()?;
        // SQL would bring a mixed list to one type, which could round an exact member through a float.
        let uniform = pairs.iter().all(|(subject, item)| *subject == pairs[0].0 && item.ty == pairs[0].1.ty);
        if uniform && let Some((subject, last)) = pairs.pop() {
            let items = pairs.into_iter().map(|(_, item)| *item).chain([*last]).collect();
            return Ok(Expr::condition(ExprKind::In(subject, items)));
        }
        let equalities =
            pairs.into_iter().map(|(a, b)| Expr::condition(ExprKind::Compare(CompareOp::Eq, a, b)));
        Ok(Expr::condition(ExprKind::Or(equalities.collect())))
    }

    fn text(&mut self, node: &ast::Expr) -> Checked {
        let expr = self.check(node, Some(Type::TEXT))?;
        if !expr.ty.scalar().is_some_and(ScalarType::is_text) {
            return Err(self.misfit(node, expr.ty, "text is needed here"));
        }
        Ok(expr)
    }

    fn like(&mut self, subject: &ast::Expr, pattern: &ast::Expr, fold: fn(Expr) -> Expr) -> Checked {
        let (subject, checked) = (self.text(subject)?, self.text(pattern)?);
        if let ExprKind::Literal(Value::Text(text)) = &checked.kind
            && text.chars().rev().take_while(|c| *c == '\\').count() % 2 == 1
        {
            return Err(ExprError::at(
                pattern,
                "a pattern cannot end in the escape character; write `\\\\` for a backslash",
            ));
        }
        Ok(Expr::condition(ExprKind::Like(Box::new(fold(subject)), Box::new(fold(checked)))))
    }

    fn arithmetic(
        &mut self,
        node: &ast::Expr,
        op: ArithmeticOp,
        left: &ast::Expr,
        right: &ast::Expr,
        hint: Option<Type>,
    ) -> Checked {
        let hint =
            hint.filter(|ty| ty.scalar().is_some_and(ScalarType::is_number) || op != ArithmeticOp::Multiply);
        let quoted = [left, right].into_iter().any(is_string);
        let (a, b) = self.pair(left, right, hint, |known| match known {
            Type::Scalar(ScalarType::Timestamp) => Type::Interval,
            Type::Scalar(ScalarType::Date) if quoted => Type::Interval,
            Type::Scalar(ScalarType::Date) => Type::INT,
            Type::Interval if op == ArithmeticOp::Multiply => Type::INT,
            Type::Interval => Type::TIMESTAMP,
            number => number,
        })?;
        let Some(ty) = arithmetic_type(op, a.ty, b.ty) else {
            let (a, b) = (a.ty.name(self.model), b.ty.name(self.model));
            let advice =
                "arithmetic takes numbers, or a time and an interval, as in now() - interval '1 day'";
            return Err(ExprError::at(node, format!("cannot work out `{node}` from {a} and {b}; {advice}")));
        };
        Ok(Expr { kind: ExprKind::Arithmetic(op, Box::new(a), Box::new(b)), ty })
    }

    fn call(&mut self, function: &ast::Function) -> Checked {
        const FUNCTIONS: [(&str, &str); 4] = [
            ("now", "now()"),
            ("lower", "lower(text)"),
            ("length", "length(list)"),
            ("has", "has(list, condition)"),
        ];
        let name = function_name(function);
        match (name.as_str(), &arguments(function)?[..]) {
            ("now", []) => Ok(Expr { kind: ExprKind::Now, ty: Type::TIMESTAMP }),
            ("lower", [Some(text)]) => Ok(lower(self.text(text)?)),
            ("length", [Some(list)]) => {
                Ok(Expr { kind: ExprKind::Length(self.list(list)?.0), ty: Type::INT })
            }
            ("has", [Some(list), Some(condition)]) => {
                let (list, items) = self.list(list)?;
                let outer = std::mem::replace(&mut self.site, items);
                let condition = self.condition(condition);
                self.site = outer;
                Ok(Expr::condition(ExprKind::Has(list, Box::new(condition?))))
            }
            _ => Err(ExprError::at(
                &function.name,
                match FUNCTIONS.iter().find(|(known, _)| *known == name) {
                    Some((_, usage)) => format!("`{name}` is written {usage}"),
                    None if aggregate_named(&name).is_some() => {
                        format!("`{name}` can only be a whole item of `select` or `order_by`")
                    }
                    None => format!(
                        "unknown function `{name}`; {}",
                        suggest(&name, FUNCTIONS.map(|(known, _)| known))
                    ),
                },
            )),
        }
    }

    /// A list's path and the site of its items.
    pub fn list(&mut self, node: &ast::Expr) -> Result<(Path, Site), ExprError> {
        match self.check(node, None)? {
            Expr { kind: ExprKind::Path(path), ty: Type::List(item) } => {
                let items = self.site.items(self.model, &path, item);
                Ok((path, items))
            }
            other => Err(self.misfit(node, other.ty, "a list is needed here")),
        }
    }

    fn literal(&mut self, value: &ast::Value, hint: Option<Type>) -> Checked {
        match value {
            ast::Value::Null => Ok(literal(Value::Null, hint.unwrap_or(Type::TEXT))),
            ast::Value::Boolean(flag) => Ok(literal(Value::Bool(*flag), Type::BOOL)),
            ast::Value::Number(digits, _) => number(digits, hint),
            ast::Value::SingleQuotedString(text) => string(text, hint),
            ast::Value::Placeholder(name) if name.starts_with(':') => self.parameter(name, hint),
            ast::Value::Placeholder(name) => {
                Err(ExprError::at(name, "parameters have names, as in `:customer`"))
            }
            _ => Err(unsupported(value)),
        }
    }

    fn parameter(&mut self, spelled: &str, hint: Option<Type>) -> Checked {
        let Some(table) = self.parameters.as_deref_mut() else {
            return Err(ExprError::at(
                &spelled,
                "parameters belong in queries and writes; write a literal here",
            ));
        };
        let name = &spelled[1..];
        let index = match (table.iter().position(|(known, _)| known == name), hint) {
            (Some(index), _) => index,
            (None, Some(Type::Scalar(ty))) => {
                table.push((name.into(), ty));
                table.len() - 1
            }
            (None, Some(Type::Interval)) => {
                let message =
                    format!("`{spelled}` cannot be an interval; write {spelled} * interval '1 hour'");
                return Err(ExprError::at(&spelled, message));
            }
            (None, _) => {
                let message = format!("cannot tell the type of `{spelled}`; compare it with a scalar field");
                return Err(ExprError::at(&spelled, message));
            }
        };
        Ok(Expr { kind: ExprKind::Parameter(index), ty: Type::Scalar(table[index].1) })
    }

    fn misfit(&self, node: &ast::Expr, ty: Type, wanted: &str) -> ExprError {
        ExprError::at(
            node,
            format!("`{}` is of type {}, but {wanted}", clip(&node.to_string()), ty.name(self.model)),
        )
    }
}

fn unsupported(node: &impl ToString) -> ExprError {
    ExprError::at(node, format!("`{}` is not supported; {FORMS}", clip(&node.to_string())))
}

fn takes_any_type(node: &ast::Expr) -> bool {
    match node {
        ast::Expr::Value(value) => !matches!(value.value, ast::Value::Boolean(_)),
        ast::Expr::Nested(inner) | ast::Expr::UnaryOp { op: Unary::Minus, expr: inner } => {
            takes_any_type(inner)
        }
        _ => false,
    }
}

fn is_string(node: &ast::Expr) -> bool {
    matches!(node, ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::SingleQuotedString(_), .. }))
}

fn number_node(digits: &str) -> ast::Expr {
    ast::Expr::value(ast::Value::Number(digits.into(), false))
}

fn boolean_node(flag: bool) -> ast::Expr {
    ast::Expr::value(ast::Value::Boolean(flag))
}

fn literal(value: Value, ty: Type) -> Expr {
    Expr { kind: ExprKind::Literal(value), ty }
}

fn parsed(text: &str, ty: ScalarType) -> Checked {
    (Value::parse(text, ty).map(|value| literal(value, Type::Scalar(ty))))
        .map_err(|wanted| ExprError::at(&text, format!("expected {wanted}; found '{}'", clip(text))))
}

fn number(digits: &str, hint: Option<Type>) -> Checked {
    match hint.and_then(Type::scalar) {
        Some(wide @ (ScalarType::Decimal | ScalarType::Float)) => parsed(digits, wide),
        _ if digits.parse::<i64>().is_ok() => parsed(digits, ScalarType::Int),
        _ => parsed(digits, ScalarType::Decimal),
    }
}

fn string(text: &str, hint: Option<Type>) -> Checked {
    match hint {
        Some(Type::Interval) => match parse_interval(text) {
            Some(interval) => Ok(literal(Value::Interval(interval), Type::Interval)),
            None => Err(ExprError::at(
                &text,
                format!("expected an interval such as '1 hour'; found '{}'", clip(text)),
            )),
        },
        Some(Type::Scalar(ScalarType::Date)) => {
            parsed(text, ScalarType::Date).or_else(|error| parsed(text, ScalarType::Timestamp).or(Err(error)))
        }
        Some(Type::Scalar(ty)) => parsed(text, ty),
        _ => parsed(text, ScalarType::Text),
    }
}

fn not(expr: Expr, negated: bool) -> Expr {
    if negated { Expr::condition(ExprKind::Not(Box::new(expr))) } else { expr }
}

fn lower(text: Expr) -> Expr {
    Expr { kind: ExprKind::Lower(Box::new(text)), ty: Type::TEXT }
}

fn function_name(function: &ast::Function) -> String {
    function.name.to_string().to_lowercase()
}

fn aggregate_named(name: &str) -> Option<AggregateFn> {
    use AggregateFn::*;
    [("count", Count), ("sum", Sum), ("min", Min), ("max", Max)]
        .into_iter()
        .find(|(known, _)| *known == name)
        .map(|(_, f)| f)
}

/// `None` stands for `*`.
fn arguments(function: &ast::Function) -> Result<Vec<Option<&ast::Expr>>, ExprError> {
    let (ast::FunctionArguments::List(list), ast::FunctionArguments::None) =
        (&function.args, &function.parameters)
    else {
        return Err(unsupported(function));
    };
    (list.args.iter())
        .map(|argument| match argument {
            ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(expr)) => Ok(Some(expr)),
            ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Wildcard) => Ok(None),
            _ => Err(unsupported(function)),
        })
        .collect()
}
