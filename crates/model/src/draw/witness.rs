//! Whether an instance meets the rest of a condition, and what it would give each parameter.

use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::eval::{EvalError, Evaluator, Scope};
use crate::expr::{Expr, ExprKind};
use crate::generate::Random;
use crate::value::Value;

/// A parameter that stands opposite an expression of the data.
pub(super) struct Probe<'a> {
    pub parameter: usize,
    pub subject: &'a Expr,
    pub is_pattern: bool,
}

pub(super) fn probes(atom: &Expr) -> Vec<Probe<'_>> {
    let pairs: Vec<(&Expr, &Expr)> = match &atom.kind {
        ExprKind::Compare(_, a, b) | ExprKind::IsDistinct(a, b) => vec![(a, b), (b, a)],
        ExprKind::Like(text, pattern) => vec![(text, pattern)],
        ExprKind::In(subject, list) => {
            list.iter().flat_map(|item| [(&**subject, item), (item, &**subject)]).collect()
        }
        _ => vec![],
    };
    let is_pattern = matches!(atom.kind, ExprKind::Like(..));
    (pairs.into_iter())
        .filter(|(subject, _)| !subject.is_constant() && !subject.has_parameters())
        .filter_map(|(subject, other)| Some(Probe { parameter: parameter(other)?, subject, is_pattern }))
        .collect()
}

fn parameter(expr: &Expr) -> Option<usize> {
    match &expr.kind {
        ExprKind::Parameter(index) => Some(*index),
        ExprKind::Lower(inner) => parameter(inner),
        _ => None,
    }
}

pub(super) struct Witness<'a> {
    pub evaluator: Evaluator<'a>,
    pub random: Random,
    /// By parameter; null where this instance offers nothing.
    pub values: Vec<Value>,
    /// Takes every part of the condition that has no parameter as met.
    pub lenient: bool,
}

impl Witness<'_> {
    /// Whether `condition` could come out as `wanted`, given the right parameters.
    pub fn could_be(&mut self, wanted: bool, condition: &Expr, scope: &Scope) -> Result<bool, EvalError> {
        if !condition.has_parameters() {
            return Ok(self.lenient || *self.evaluator.value(condition, scope)? == Value::Bool(wanted));
        }
        match &condition.kind {
            ExprKind::Not(inner) => self.could_be(!wanted, inner, scope),
            ExprKind::And(parts) | ExprKind::Or(parts) => {
                let met = parts
                    .iter()
                    .map(|part| self.could_be(wanted, part, scope))
                    .collect::<Result<Vec<_>, _>>()?;
                let needs_all = matches!(condition.kind, ExprKind::And(_)) == wanted;
                Ok(if needs_all { !met.contains(&false) } else { met.contains(&true) })
            }
            ExprKind::Has(list, inner) => {
                let model = self.evaluator.model;
                let found =
                    scope.with_holder(model, list, |holder, field| self.one_item(inner, holder, field));
                Ok(found.transpose()?.unwrap_or(false) || !wanted)
            }
            ExprKind::Across(crossing) => {
                self.could_be(wanted, &crossing.inner, &self.evaluator.referent(crossing, scope))
            }
            _ => self.bind(condition, scope),
        }
    }

    /// Binds from a single item that meets the condition, starting the search at a random one.
    pub fn one_item(&mut self, condition: &Expr, holder: &Scope, field: usize) -> Result<bool, EvalError> {
        let mut items: Vec<_> = holder.items(self.evaluator.model, field).collect();
        let start = self.random.random_range(0..items.len().max(1));
        items.rotate_left(start);
        for item in items {
            let unbound = self.values.clone();
            if self.could_be(true, condition, &item)? {
                return Ok(true);
            }
            self.values = unbound;
        }
        Ok(false)
    }

    fn bind(&mut self, atom: &Expr, scope: &Scope) -> Result<bool, EvalError> {
        let probes = probes(atom);
        if probes.is_empty() {
            for child in atom.children().into_iter().filter(|child| child.ty == crate::Type::BOOL) {
                self.could_be(true, child, scope)?;
            }
            return Ok(true);
        }
        let mut offered = false;
        for probe in probes {
            let value = match &*self.evaluator.value(probe.subject, scope)? {
                Value::Text(text) if probe.is_pattern => self.pattern(text),
                value => value.clone(),
            };
            if value.is_null() {
                continue;
            }
            if self.values[probe.parameter].is_null() {
                self.values[probe.parameter] = value;
            }
            offered = true;
        }
        Ok(offered)
    }

    /// One of the text's words, as `%word%`; a longer one if there is any, as people search for those.
    fn pattern(&mut self, text: &str) -> Value {
        let words: Vec<_> =
            text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let long: Vec<_> = words.iter().copied().filter(|word| word.chars().count() > 3).collect();
        let word = long.choose(&mut self.random).or_else(|| words.choose(&mut self.random));
        word.map_or(Value::Null, |word| Value::text(format!("%{word}%")))
    }
}
