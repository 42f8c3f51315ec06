//! Statistics and verdicts computed from a saved run.

mod bootstrap;
mod comparison;
mod quantile;

pub use bootstrap::Interval;
pub use comparison::{Comparison, NOISE_BAND, Verdict, compare};
pub use quantile::median;
