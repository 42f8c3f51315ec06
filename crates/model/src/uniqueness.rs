//! What a `[unique]` rule says about one instance, and the query that looks for its rivals.

use crate::eval::{EvalError, Evaluator, Scope};
use crate::expr::{Anchor, CompareOp, Expr, ExprKind};
use crate::model::Model;
use crate::problem::{InputError, Problem};
use crate::scenario::Scenario;
use crate::value::Value;
use crate::workload::{Action, Column, Operation, Parameter, ParameterSource, Query, UniqueRule};

impl UniqueRule {
    /// The values that no other instance may have too; `None` for one that the rule leaves out.
    pub fn key(&self, evaluator: &Evaluator, instance: &Scope) -> Result<Option<Vec<Value>>, EvalError> {
        let value = |field| Ok(evaluator.value(field, instance)?.into_owned());
        let key = self.fields.iter().map(value).collect::<Result<Vec<_>, _>>()?;
        let counts = evaluator.admits(self.filter.as_ref(), instance)? && !key.iter().any(Value::is_null);
        Ok(counts.then_some(key))
    }

    /// The rule has no right answer on the data.
    pub fn fault(&self, scenario: &Scenario, error: &EvalError) -> InputError {
        scenario.source.locate(Problem::new(self.span.clone(), error.to_string()))
    }

    /// The ids of the instances whose key is in the parameters. `None` if a part of it cannot be one.
    pub fn lookup(&self, model: &Model) -> Option<Operation> {
        let (mut parameters, mut conditions) = (Vec::new(), Vec::from_iter(self.filter.clone()));
        for (index, field) in self.fields.iter().enumerate() {
            let (name, ty) = (format!("key_{index}"), field.ty.scalar()?);
            parameters.push(Parameter { name, ty, source: ParameterSource::Data });
            let given = Expr { kind: ExprKind::Parameter(index), ty: field.ty };
            let equal = ExprKind::Compare(CompareOp::Eq, Box::new(field.clone()), Box::new(given));
            conditions.push(Expr::condition(equal));
        }
        let id = Column { label: "id".into(), expr: Expr::id(model, self.entity, Anchor::Up(0)) };
        let query = Query { columns: vec![id], ..Query::whole(self.entity, Expr::all(conditions)) };
        Some(Operation {
            name: format!("unique.{}", self.name),
            definition: String::new(),
            per_second: 0.0,
            budget: None,
            instead_of: None,
            pick: None,
            parameters,
            action: Action::Query(query),
            span: self.span.clone(),
        })
    }
}
