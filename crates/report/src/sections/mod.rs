//! The sections of `report.md`.

mod data;
mod first_screen;
mod growth;
mod method;
mod operation;
mod plans;
mod robustness;
mod schema;
mod storage;
mod workload;

use crate::judged::Judged;
use crate::markdown::Page;

/// In reading order. A section with nothing to say writes nothing.
pub fn write_all(page: &mut Page, judged: &Judged) {
    first_screen::write(page, judged);
    workload::write(page, judged);
    operation::write_all(page, judged);
    growth::write(page, judged);
    robustness::write(page, judged);
    storage::write(page, judged);
    schema::write(page, judged);
    data::write(page, judged);
    method::write(page, judged);
}
