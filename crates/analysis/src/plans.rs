//! Reading plan trees.

use persistbench_record::{Measurement, PlanNode};

/// What a step gave over all its loops.
pub fn total_rows(step: &PlanNode) -> f64 {
    step.rows * step.loops
}

/// Table rows read, kept or not, in the executions whose plans were saved.
pub fn rows_scanned(measurement: &Measurement) -> f64 {
    steps(measurement).filter(|step| is_scan(step) && step.relation.is_some()).map(rows_read).sum()
}

/// The same steps in the same tree, whatever tables they read.
pub fn same_shape(a: &PlanNode, b: &PlanNode) -> bool {
    a.kind == b.kind
        && a.children.len() == b.children.len()
        && a.children.iter().zip(&b.children).all(|(a, b)| same_shape(a, b))
}

pub(crate) fn roots(measurement: &Measurement) -> impl Iterator<Item = &PlanNode> {
    measurement.statements.iter().map(|statement| &statement.plan.root)
}

pub(crate) fn steps(measurement: &Measurement) -> impl Iterator<Item = &PlanNode> {
    roots(measurement).flat_map(PlanNode::walk)
}

pub(crate) fn rows_read(step: &PlanNode) -> f64 {
    (step.rows + step.rows_removed) * step.loops
}

/// Leaves out the index half of a bitmap scan, whose rows the heap half counts again, and likewise
/// MongoDB's IXSCAN.
pub(crate) fn is_scan(step: &PlanNode) -> bool {
    let reads_documents =
        ["COLLSCAN", "FETCH", "IDHACK", "EXPRESS"].iter().any(|kind| step.kind.starts_with(kind));
    reads_documents || (step.kind.ends_with("Scan") && step.kind != "Bitmap Index Scan")
}
