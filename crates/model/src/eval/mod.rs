//! The evaluator: what every operation means, worked out on the model's own values.
//!
//! It is the reference that stores are verified against, so it shares no code with any of them.

mod arithmetic;
mod expression;
mod like;
mod matcher;
mod query;
mod scope;
mod total;
mod write;

pub(crate) use arithmetic::shift;
pub use expression::Evaluator;
pub use matcher::Matcher;
pub(crate) use query::row_order;
pub use query::{Answer, Row};
pub use scope::{Instances, Scope, for_each_object};
pub use write::{Applied, Novelty, apply, new_aggregate};

/// An operation has no right answer on this data.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    #[error("a result does not fit in its type, {0}; use smaller numbers or a narrower `range`")]
    Overflow(&'static str),
    #[error("a `like` pattern ends in the escape character; write two backslashes for one")]
    DanglingEscape,
    #[error("it would store null in `{0}`, which is required; mark the field `optional = true`")]
    NullInRequiredField(String),
}
