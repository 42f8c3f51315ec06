//! One cell of a group, gathered in parts that merge.

use std::collections::BTreeSet;

use bigdecimal::{BigDecimal, RoundingMode};

use super::EvalError;
use super::arithmetic::{calculate, convert};
use crate::expr::{AggregateFn, ArithmeticOp, Expr, ExprKind};
use crate::value::Value;

pub(super) enum Total {
    Key(Value),
    Count(i64),
    Distinct(BTreeSet<Value>),
    Sum(Value),
    Mean { sum: Value, count: i64 },
    Min(Value),
    Max(Value),
}

impl Total {
    /// For one instance, which gives `value`. Null stands for no instance too.
    pub fn of(expr: &Expr, value: Value) -> Result<Total, EvalError> {
        let ExprKind::Aggregate(function, _) = expr.kind else { return Ok(Total::Key(value)) };
        let count = i64::from(!value.is_null());
        Ok(match function {
            AggregateFn::Count => Total::Count(count),
            AggregateFn::CountDistinct => Total::Distinct((count > 0).then_some(value).into_iter().collect()),
            AggregateFn::Sum => Total::Sum(convert(&value, expr.ty)?),
            AggregateFn::Avg => Total::Mean { sum: convert(&value, expr.ty)?, count },
            AggregateFn::Min => Total::Min(value),
            AggregateFn::Max => Total::Max(value),
        })
    }

    pub fn merge(&mut self, other: Total) -> Result<(), EvalError> {
        match (self, other) {
            (Total::Count(count), Total::Count(more)) => *count += more,
            (Total::Distinct(seen), Total::Distinct(more)) => seen.extend(more),
            (Total::Sum(sum), Total::Sum(more)) => add(sum, more)?,
            (Total::Mean { sum, count }, Total::Mean { sum: more, count: of }) => {
                add(sum, more)?;
                *count += of;
            }
            // Null sorts last.
            (Total::Min(least), Total::Min(other)) if other < *least => *least = other,
            (Total::Max(most), Total::Max(other))
                if most.is_null() || (!other.is_null() && other > *most) =>
            {
                *most = other
            }
            _ => {}
        }
        Ok(())
    }

    pub fn finish(self) -> Value {
        match self {
            Total::Key(value) | Total::Sum(value) | Total::Min(value) | Total::Max(value) => value,
            Total::Count(count) => Value::Int(count),
            Total::Distinct(seen) => Value::Int(seen.len() as i64),
            Total::Mean { sum: Value::Float(sum), count } => Value::Float(sum / count as f64),
            Total::Mean { sum: Value::Decimal(sum), count } => {
                let mean = *sum / BigDecimal::from(count);
                Value::decimal(
                    mean.with_scale_round(AggregateFn::AVG_SCALE, RoundingMode::HalfUp).normalized(),
                )
            }
            Total::Mean { .. } => Value::Null,
        }
    }
}

fn add(sum: &mut Value, more: Value) -> Result<(), EvalError> {
    if !more.is_null() {
        *sum = if sum.is_null() { more } else { calculate(ArithmeticOp::Add, sum, &more)? };
    }
    Ok(())
}
