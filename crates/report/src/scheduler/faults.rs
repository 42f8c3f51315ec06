//! The ledger's counts under each fault, and the guarantee that they show.

use persistbench_record::scheduler::{Counts, Fault, SchedulerRun, Step};

use super::{by_cell, period_ms};
use crate::markdown::Page;
use crate::numbers::{count, counted, whole};

/// `None` if nothing was owed.
pub fn guarantee(counts: Counts) -> Option<&'static str> {
    (counts.owed > 0).then_some(match (counts.lost, counts.duplicated) {
        (0, 0) => "each once in this run",
        (0, _) => "at-least-once",
        (_, 0) => "at-most-once",
        _ => "neither at-least-once nor at-most-once",
    })
}

fn moment(step: Step) -> &'static str {
    match step {
        Step::Found => "after finding work",
        Step::Reminded => "after sending a reminder",
        Step::Changed => "before the commit",
        Step::Committed => "after the commit",
        Step::Taken => "after reading the outbox",
        Step::Delivered => "after delivering",
    }
}

fn described(fault: Fault) -> String {
    match fault {
        Fault::Kill(step) => format!("killed {}", moment(step)),
        Fault::Restart(step) => format!("server restart {}", moment(step)),
        Fault::ListenerCut => "listener cut".into(),
        Fault::ListenerDeaf => "listener silently deaf".into(),
    }
}

pub fn write(page: &mut Page, run: &SchedulerRun) {
    if run.results.iter().all(|cell| cell.faults.is_empty()) {
        return;
    }
    let subject = &run.subject;
    page.heading(2, "Faults");
    page.block(format!(
        "A worker is held at a step with work in hand. Its process is killed with SIGKILL and another takes \
         over, or the server crashes and recovers. A ledger outside the worker counts what arrives against what \
         the evaluator says is owed. These trials use {} and intervals of {} and {}.",
        counted(subject.fault_aggregates as f64, "aggregate"),
        period_ms(subject.crash_intervals.slow_ms),
        period_ms(subject.crash_intervals.fast_ms)
    ));
    let trials = || run.results.iter().flat_map(|cell| cell.faults.iter().map(move |trial| (cell, trial)));
    let cell = |counts: Counts| {
        let marked = |number: u64| if number > 0 { format!("**{}**", whole(number)) } else { whole(number) };
        (counts.owed > 0).then(|| {
            format!("{} / {} / {}", whole(counts.owed), marked(counts.lost), marked(counts.duplicated))
        })
    };
    page.table(
        by_cell(trials(), |(cell, _)| cell)
            .words("Fault", |(_, trial)| described(trial.fault))
            .figures("Times", |(_, trial)| whole(trial.times.into()))
            .figures("Events owed / lost / repeated", |(_, trial)| cell(trial.tally.events))
            .figures("Reminders owed / lost / repeated", |(_, trial)| cell(trial.tally.reminders))
            .figures("Claimed twice", |(cell, trial)| {
                cell.style.claims().then(|| whole(trial.tally.claimed_twice))
            }),
    );

    let recoveries = || trials().filter_map(|(cell, trial)| Some((cell, trial.fault, trial.recovery?)));
    if recoveries().next().is_some() {
        page.block(format!(
            "A listener is broken just after its test, as the producer starts, with intervals of {} and {}. A deaf \
             one stays connected, as it would behind a transaction pooler, so only the next test can find it out.",
            period_ms(subject.listener_fault_intervals.slow_ms),
            period_ms(subject.listener_fault_intervals.fast_ms)
        ));
        page.table(
            by_cell(recoveries(), |(cell, ..)| cell)
                .words("Fault", |(_, fault, _)| described(*fault))
                .figures("Noticed after, ms", |(.., recovery)| count(recovery.noticed_ms))
                .figures("Listening again after, ms", |(.., recovery)| count(recovery.listening_ms))
                .figures("Worst lag, ms", |(.., recovery)| recovery.lag_max_ms.map(count)),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guarantee_follows_from_the_counts() {
        let of = |owed, lost, duplicated| guarantee(Counts { owed, lost, duplicated });
        assert_eq!(
            [of(9, 0, 1), of(9, 1, 0), of(0, 0, 0)],
            [Some("at-least-once"), Some("at-most-once"), None]
        );
        assert!(of(9, 1, 1).unwrap().starts_with("neither") && of(9, 0, 0).unwrap().starts_with("each once"));
    }
}
