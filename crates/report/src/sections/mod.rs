//! The sections of `report.md`.

mod audit;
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

use persistbench_record::LayoutKey;

use crate::judged::Judged;
use crate::markdown::Page;
use crate::markup::text;

/// In reading order. A section with nothing to say writes nothing.
pub fn write_all(page: &mut Page, judged: &Judged) {
    first_screen::write(page, judged);
    workload::write(page, judged);
    crate::suggestion::write(page, judged);
    operation::write_all(page, judged);
    growth::write(page, judged);
    robustness::write(page, judged);
    storage::write(page, judged);
    audit::write(page, judged);
    schema::write(page, judged);
    data::write(page, judged);
    method::write(page, judged);
}

/// For a table with a column for each layout. Many of them fit across a page only in small type.
fn column_header(judged: &Judged, key: &LayoutKey) -> String {
    const MOST_IN_FULL_SIZE: usize = 6;
    let name = text(&key.to_string());
    if judged.main.layouts.len() > MOST_IN_FULL_SIZE { format!("<sub>{name}</sub>") } else { name }
}
