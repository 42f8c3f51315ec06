//! The Markdown table on standard output, a row as soon as it is known.

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    /// Shown for what it explains.
    Open,
}

pub fn start() {
    println!("| What | Measured | Figure | Target | Met |\n|:--|:--|--:|--:|:--|");
}

/// `measured` is what the figure was worked out from.
pub fn row(what: &str, measured: &str, figure: Option<f64>, target: Target) {
    let (bound, met) = match target {
        Target::AtMost(most) => (format!("≤ {most}"), figure.map(|figure| figure <= most)),
        Target::AtLeast(least) => (format!("≥ {least}"), figure.map(|figure| figure >= least)),
        Target::Open => (String::new(), None),
    };
    let figure =
        figure.map_or("–".into(), |figure| format!("{figure:.*}", if figure < 20.0 { 2 } else { 0 }));
    let met = met.map_or("", |met| if met { "yes" } else { "**no**" });
    println!("| {what} | {measured} | {figure} | {bound} | {met} |");
}

/// A row for the ratio of two medians.
pub fn ratio(what: &str, unit: &str, ours: &[f64], theirs: &[f64], target: Target) {
    let [ours, theirs] = [ours, theirs].map(middle);
    let decimals = if ours < 1.0 { 3 } else { usize::from(ours < 1000.0) };
    row(what, &format!("{ours:.decimals$} against {theirs:.decimals$} {unit}"), Some(ours / theirs), target);
}

/// Without samples it meets no target.
pub fn middle(samples: &[f64]) -> f64 {
    persistbench_analysis::median(samples).unwrap_or(f64::NAN)
}
