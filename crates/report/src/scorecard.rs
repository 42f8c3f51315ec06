//! What each cell of the scorecard says, in the report and in the terminal alike.

use persistbench_analysis::BudgetStatus;
use persistbench_record::{LayoutKey, Outcome};

use crate::judged::{Judged, Scored};
use crate::numbers::{ABSENT, ms, times};

pub struct Entry {
    /// The median in milliseconds, or why there is none.
    pub value: String,
    /// Fastest, or not clearly slower than the fastest, of several.
    pub leads: bool,
    /// Wherever the estimate is beyond the noise band, clearly or not.
    pub slower_by: Option<String>,
    pub over_budget: bool,
}

pub fn entry(judged: &Judged, scored: &Scored, key: &LayoutKey) -> Entry {
    let Some(score) = scored.score(key) else {
        let value = match judged.main.cell(scored.operation, key).map(|cell| &cell.outcome) {
            Some(Outcome::WrongAnswer(_)) => "WRONG",
            Some(Outcome::Unsupported { .. }) => "unsupported",
            Some(Outcome::TimedOut { .. }) => "timed out",
            Some(Outcome::Measured(_)) | None => ABSENT,
        };
        return Entry { value: value.into(), leads: false, slower_by: None, over_budget: false };
    };
    let slower =
        score.against_fastest.filter(|other| other.ratio.estimate > 1.0 + judged.run.method.noise_band);
    Entry {
        value: ms(score.latency.p50_us.estimate),
        leads: !score.is_clearly_slower() && scored.scores.len() > 1,
        slower_by: slower.map(|slower| times(slower.ratio.estimate)),
        over_budget: score.budget.is_some_and(|check| check.status == BudgetStatus::Missed),
    }
}
