//! Which files a report may come to have, and how to tell one of them from a user's file of the same name.
//!
//! Each is known by what every version has written into it, so it needs no marker and no record beside it.

use persistbench_record::{Engine, is_record};

use crate::markup::language;
use crate::output::stem;

/// The paths that `render` may give for a run of these operations and layouts, before there is such a run.
pub fn expected_paths<'a>(
    operations: impl IntoIterator<Item = &'a str>,
    layouts: impl IntoIterator<Item = (&'a str, Engine)>,
    with_growth: bool,
) -> Vec<String> {
    let chart = |name: String| format!("charts/{}.svg", stem(&name));
    let mut paths = vec!["report.md".into(), chart("workload".into())];
    for name in operations {
        paths.extend([format!("plans/{}.md", stem(name)), chart(format!("latency-{name}"))]);
        paths.extend(with_growth.then(|| chart(format!("growth-{name}"))));
    }
    paths.extend(
        layouts.into_iter().map(|(name, engine)| format!("schema/{}.{}", stem(name), language(engine))),
    );
    paths
}

/// Whether persistbench wrote `contents`, which were found at this path of a report.
pub fn is_ours(path: &str, contents: &str) -> bool {
    let first_line = contents.trim_start_matches('\u{feff}').lines().next().unwrap_or_default();
    match path.split_once('/') {
        Some(("charts", _)) => first_line.starts_with("<svg ")
            && first_line.ends_with(
                r##"role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">"##,
            ),
        Some(("plans", _)) => ["# SQL and full plans of `", "# Statements and full plans of `"]
            .iter()
            .any(|title| first_line.starts_with(title)),
        Some(("schema", file)) => {
            // A comment names the layout, and each table's name has two underscores after the layout's.
            let layout = file.split('.').next().unwrap_or(file);
            let comment = first_line.strip_prefix("-- ").or(first_line.strip_prefix("// "));
            let creates =
                |line: &str| line.starts_with("CREATE TABLE ") || line.starts_with("db.createCollection(");
            comment.is_some_and(|comment| comment.contains(':') && stem(comment).starts_with(layout))
                && contents.lines().any(|line| creates(line) && line.contains("__"))
        }
        Some(_) => false,
        None if path.ends_with(".json") => is_record(contents),
        None => (contents
            .lines()
            .skip_while(|line| line.strip_prefix("## ") != Some(crate::ending::LAST_HEADING)))
        .take(4)
        .any(|line| line.starts_with("persistbench ")),
    }
}
