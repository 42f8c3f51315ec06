//! What counts as a regression between two runs, and what as chance.

#[allow(dead_code)]
mod support;

use persistbench_analysis::changes::{Changes, Excuse, Thresholds};
use persistbench_record::*;
use support::measurement;

/// One excuse, or none, for each setback.
fn judged(old: &Run, new: &Run) -> Vec<Option<Excuse>> {
    let changes = Changes::between(old, new, &[], Thresholds { buffers: 0.25, wal: 0.25, time: None });
    changes.pairs.iter().flat_map(|pair| &pair.setbacks).map(|setback| setback.excuse).collect()
}

fn counted(kind: OperationKind, buffers: &[u64]) -> Run {
    let mut run = support::run(&[("work", 1.0)], &[("plain+", &[100.0])]);
    run.operations[0].kind = kind;
    let cell = measurement(&mut run, "work", "plain+");
    cell.counted = buffers.iter().map(|&buffers| Counted { buffers, wal_bytes: 0 }).collect();
    cell.buffers = Some(buffers.iter().sum::<u64>() as f64 / buffers.len() as f64);
    run
}

/// A write on a layout whose search tried these indexes and kept the first.
fn searched(buffers: u64, tried: &[&str], per_second: f64) -> Run {
    let mut run = counted(OperationKind::Write, &[buffers]);
    let attempt = |index: &&str| Attempt {
        operation: Some("other".into()),
        idea: String::new(),
        ddl: vec![index.to_string()],
        indexes: vec![index.to_string()],
        turned_down: (*index != tried[0]).then(String::new),
        effects: vec![],
    };
    run.operations.push(Operation { name: "other".into(), per_second, ..run.operations[0].clone() });
    run.trials[0].layouts[0].ddl = vec![tried[0].into()];
    run.trials[0].tuning = vec![Tuning {
        layout: "plain".into(),
        sample_aggregates: 1000,
        search_s: 1.0,
        left_out: None,
        predicates: vec![],
        attempts: tried.iter().map(attempt).collect(),
    }];
    run
}

#[test]
fn only_the_executions_that_both_runs_counted_are_compared() {
    let query = |buffers: &[u64]| counted(OperationKind::Query, buffers);
    assert_eq!(judged(&query(&[10, 12]), &query(&[10, 12, 900, 700])), []);
    assert_eq!(judged(&query(&[10, 12, 900, 700]), &query(&[20, 22])), [None]);
    assert_eq!(judged(&query(&[3, 3]), &query(&[4, 4])), []);
}

#[test]
fn one_dear_write_is_chance_and_one_dear_query_is_not() {
    let (usual, one_dear, all_dear) = ([20; 6], [20, 20, 400, 20, 20, 20], [40; 6]);
    let between = |kind, new: &[u64]| judged(&counted(kind, &usual), &counted(kind, new));
    assert_eq!(between(OperationKind::Write, &one_dear), []);
    assert_eq!(between(OperationKind::Write, &all_dear), [None]);
    assert_eq!(between(OperationKind::Query, &one_dear), [None]);
}

#[test]
fn another_draw_may_differ_as_much_as_the_executions_of_one_run_do() {
    let old = counted(OperationKind::Query, &[10, 50, 20, 90, 30, 40]);
    let redrawn = |buffers: &[u64]| {
        let mut run = counted(OperationKind::Query, buffers);
        run.operations[0].definition = "reworded".into();
        run
    };
    let dearer = [90, 40, 80, 30, 70, 50];
    assert_eq!(judged(&old, &counted(OperationKind::Query, &dearer)), [None]);
    assert_eq!(judged(&old, &redrawn(&dearer)), []);
    assert_eq!(judged(&old, &redrawn(&dearer.map(|buffers| 3 * buffers))), [None]);
}

#[test]
fn a_run_saved_with_only_its_means_is_judged_by_them() {
    let mut old = counted(OperationKind::Query, &[100]);
    measurement(&mut old, "work", "plain+").counted.clear();
    assert_eq!(judged(&old, &counted(OperationKind::Query, &[110, 130])), []);
    assert_eq!(judged(&old, &counted(OperationKind::Query, &[110, 150])), [None]);
}

#[test]
fn the_searchs_other_choice_is_excused_unless_a_changed_workload_brought_it() {
    let old = searched(20, &["narrow", "covering"], 1.0);
    assert_eq!(judged(&old, &searched(60, &["covering", "narrow"], 9.0)), [Some(Excuse::OtherChoice)]);
    assert_eq!(judged(&old, &searched(60, &["gin", "narrow"], 1.0)), [Some(Excuse::OtherChoice)]);
    assert_eq!(judged(&old, &searched(60, &["gin", "narrow"], 9.0)), [None]);
    assert_eq!(judged(&old, &searched(60, &["narrow", "covering"], 1.0)), [None]);
}

#[test]
fn a_budget_that_only_the_clock_broke_is_excused_unless_by_far() {
    let taking = |us: f64, buffers: f64| {
        let mut run = support::run(&[("work", 1.0)], &[("plain", &[us])]);
        run.operations[0].budget_us = Some(100.0);
        let cell = measurement(&mut run, "work", "plain");
        (cell.p50_us, cell.buffers) = (us, Some(buffers));
        run
    };
    assert_eq!(judged(&taking(90.0, 100.0), &taking(120.0, 100.0)), [Some(Excuse::TimeAlone)]);
    assert_eq!(judged(&taking(90.0, 100.0), &taking(120.0, 120.0)), [None]);
    assert_eq!(judged(&taking(90.0, 100.0), &taking(300.0, 100.0)), [None]);
    assert_eq!(judged(&taking(120.0, 100.0), &taking(300.0, 100.0)), []);
}
