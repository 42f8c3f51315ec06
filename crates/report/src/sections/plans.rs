//! An operation's plans side by side, and its SQL and full plans folded away.

use itertools::Itertools;
use persistbench_analysis::findings;
use persistbench_record::{LayoutKey, Measurement, Operation};

use crate::judged::Judged;
use crate::markdown::Page;
use crate::markup::{Markup, code, html};
use crate::plan_tree::{describe, short_tree};

const PANELS_ACROSS: usize = 3;

/// Layouts that would show the very same panel share one.
struct Panel<'a> {
    keys: Vec<&'a LayoutKey>,
    tree: Vec<String>,
    findings: Vec<String>,
}

pub fn write(page: &mut Page, judged: &Judged, operation: &Operation) {
    let planned = (judged.layouts_by_interest().into_iter())
        .filter_map(|key| Some((key, judged.main.measurement(operation, key)?)))
        .filter(|(_, measurement)| !measurement.statements.is_empty())
        .collect_vec();
    let mut panels: Vec<Panel> = Vec::new();
    for &(key, measurement) in &planned {
        let tree = short_tree(&measurement.statements);
        let findings = findings(&judged.main, operation, key).iter().map(describe).collect();
        match panels.iter_mut().find(|panel| panel.tree == tree && panel.findings == findings) {
            Some(panel) => panel.keys.push(key),
            None => panels.push(Panel { keys: vec![key], tree, findings }),
        }
    }
    let mut rows = panels.chunks(PANELS_ACROSS).map(side_by_side);
    let Some(first) = rows.next() else { return };
    page.block(first);
    if panels.len() > PANELS_ACROSS {
        page.details("The other layouts' plans", |page| rows.for_each(|row| page.block(row)));
    }
    page.details("SQL and full plans", |page| {
        for (key, measurement) in planned {
            write_statements(page, key, measurement);
        }
    });
}

/// HTML, as a Markdown table cannot hold a tree. A blank line would end the HTML block, so it has none.
fn side_by_side(panels: &[Panel]) -> String {
    let header = |panel: &Panel| format!("<th>{}</th>", html(&panel.keys.iter().join(", ")));
    let body = |panel: &Panel| {
        let tree = panel.tree.iter().map(|line| html(line)).join("\n");
        let findings = panel.findings.iter().map(|finding| format!("\n<p>{}</p>", html(finding))).join("");
        format!("<td valign=\"top\"><pre><sub>{tree}</sub></pre>{findings}</td>")
    };
    format!(
        "<table>\n<tr>{}</tr>\n<tr>\n{}\n</tr>\n</table>",
        panels.iter().map(header).join(""),
        panels.iter().map(body).join("\n")
    )
}

fn write_statements(page: &mut Page, key: &LayoutKey, measurement: &Measurement) {
    let indexes = match measurement.indexes_used.as_slice() {
        [] => "no index".into(),
        used => Markup::Markdown.names(used),
    };
    page.block(format!("**{}** used {indexes}.", code(key)));
    for statement in &measurement.statements {
        page.code("sql", &statement.sql);
        let kind = match statement.plan.generic {
            Some(true) => "Generic plan, the same for all parameters:\n",
            Some(false) => "Custom plan, made again for each execution:\n",
            None => "",
        };
        page.code("text", &format!("{kind}{}", statement.plan.text));
    }
}
