//! Lag over time: a strip for each style and layout, all on the same logarithmic scale.

use persistbench_record::scheduler::Cell;

use super::PALETTE;
use super::axis::Axis;
use super::canvas::{Anchor, Canvas, GRID, MARGIN, Stroke, WIDTH, gutter, label};
use crate::numbers::count;

const TOP: f64 = 44.0;
const STRIP: f64 = 64.0;
const GAP: f64 = 18.0;
const TICK_ROOM: f64 = 44.0;
/// More points than this are thinned to the worst of each run of neighbours.
const MOST_POINTS: usize = 200;

pub fn draw(title: &str, cells: &[Cell]) -> String {
    let mut canvas = Canvas::new(title);
    let left = gutter(cells.iter().flat_map(|cell| [cell.style.name(), &cell.layout])) + TICK_ROOM;
    let (right, bottom) = (WIDTH - MARGIN, TOP + (STRIP + GAP) * cells.len() as f64 - GAP);
    let lags = || cells.iter().flat_map(|cell| &cell.live.lags);
    let across = Axis::linear(lags().map(|lag| lag.due_ms / 1000.0), [left, right]);
    across.draw_across(&mut canvas, TOP, bottom);
    canvas.text(
        (left.midpoint(right), bottom + 28.0),
        Anchor::Middle,
        "due time, in seconds from the producer's start",
    );
    for (index, cell) in cells.iter().enumerate() {
        let top = TOP + (STRIP + GAP) * index as f64;
        canvas.bold((MARGIN, top + STRIP / 2.0 - 8.0), cell.style.name());
        canvas.text((MARGIN, top + STRIP / 2.0 + 8.0), Anchor::Start, &label(&cell.layout));
        let up = Axis::logarithmic(lags().map(|lag| lag.lag_ms), [top + STRIP, top]);
        for &tick in up.ticks.iter().step_by(up.ticks.len().div_ceil(4).max(1)) {
            canvas.line(&[(left, up.at(tick)), (right, up.at(tick))], GRID, Stroke::Hairline);
            canvas.text((left - 6.0, up.at(tick)), Anchor::End, &count(tick));
        }
        let runs = cell.live.lags.chunks(cell.live.lags.len().div_ceil(MOST_POINTS).max(1));
        let worst = runs.filter_map(|run| run.iter().max_by(|a, b| a.lag_ms.total_cmp(&b.lag_ms)));
        let line: Vec<_> = worst.map(|lag| (across.at(lag.due_ms / 1000.0), up.at(lag.lag_ms))).collect();
        canvas.line(&line, PALETTE[cell.style as usize], Stroke::Solid);
    }
    canvas.finish(bottom + 44.0)
}
