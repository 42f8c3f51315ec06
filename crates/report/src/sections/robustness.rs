//! Whether the verdict survived longer lists and text, or a history of writes.

use persistbench_analysis::Ranking;
use persistbench_record::LayoutKey;

use crate::judged::Judged;
use crate::markdown::{Page, Table};
use crate::markup::{Markup, text};
use crate::numbers::{ms, times, with_range};
use crate::phrases::retest_name;

pub fn write(page: &mut Page, judged: &Judged) {
    if judged.retests.is_empty() {
        return;
    }
    page.heading(2, "Does the verdict survive other data?");
    let total = |ranking: &Ranking, key: &LayoutKey| {
        Some(with_range(ranking.standing(key)?.cost.as_ref()?.us_per_s(), ms))
    };
    let before = format!("Before, ms a second{}", Markup::Markdown.with_chosen(judged.headline()));
    for retest in &judged.retests {
        page.heading(3, &retest_name(retest.kind));
        page.bullets(retest.rankings.iter().map(|(ranking, survival)| {
            let chosen = Markup::Markdown.chosen(ranking);
            let workload =
                if chosen.is_empty() { "For the workload".into() } else { format!("With {chosen}") };
            format!("{workload}, {}.", Markup::Markdown.survival(ranking, *survival))
        }));
        let size = |key: &LayoutKey| {
            retest.size_ratios.iter().find(|(own, _)| *own == key).map(|&(_, ratio)| times(ratio))
        };
        page.table(
            Table::of(&judged.main.layouts)
                .words("Layout", |key| text(&key.to_string()))
                .figures(&before, |key| total(judged.headline(), key))
                .figures("Now", |key| total(&retest.rankings[0].0, key))
                .figures("Size, against before", |key| size(key)),
        );
    }
}
