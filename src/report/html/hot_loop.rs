//! The hottest loop, as SVG: how busy each unit is, and its time by the count of waves.

use std::fmt::Write;

use crate::cost::simulator::{Bottleneck, HotLoop};
use crate::report::hot_loop::unit_name;

const HEIGHT: f64 = 130.0;
/// Where the bars start, how long a full one is, and the height of a unit's row.
const BARS: f64 = 130.0;
const FULL: f64 = 220.0;
const ROW: f64 = 18.0;
/// The area of the curves.
const LEFT: f64 = 470.0;
const RIGHT: f64 = 790.0;
const TOP: f64 = 24.0;
const BOTTOM: f64 = HEIGHT - 18.0;

pub fn svg(hot: &HotLoop, resident: u32) -> String {
    let mut out = format!(
        r#"<svg class="time" viewBox="0 0 860 {HEIGHT}" role="img" aria-label="the hottest loop"><text x="0" y="12">busy <tspan class="hit">on a hit</tspan> and <tspan class="miss">on a miss</tspan></text><text x="{LEFT}" y="12">clocks for each wave, by resident waves</text>"#
    );
    let cases = [("hit", &hot.hit), ("miss", &hot.miss)];
    for (row, &(unit, _)) in hot.hit.units.iter().enumerate() {
        let top = TOP + ROW * row as f64 - 4.0;
        let _ = write!(
            out,
            r#"<text x="0" y="{}">{}</text><rect class="area" x="{BARS}" y="{top}" width="{FULL}" height="14"/>"#,
            top + 11.0,
            unit_name(unit)
        );
        for ((class, found), top) in cases.into_iter().zip([top, top + 7.0]) {
            let share = found.units.iter().find(|it| it.0 == unit).map_or(0.0, |it| it.1);
            let _ = write!(
                out,
                r#"<rect class="{class}" x="{BARS}" y="{top}" width="{:.1}" height="7"><title>{:.0}%</title></rect>"#,
                FULL * share,
                100.0 * share
            );
        }
    }
    curves(&mut out, cases, resident);
    out + "</svg>"
}

fn curves(out: &mut String, cases: [(&str, &Bottleneck); 2], resident: u32) {
    let all = || cases.iter().flat_map(|(_, found)| &found.clocks_by_waves);
    let most = all().map(|it| it.0).max().unwrap_or(1);
    // A lone wave can be many times slower, and would flatten the part that matters.
    let highest = all().map(|it| it.1).fold(1.0, f64::max).min(3.0 * cases[1].1.clocks);
    let x = |waves: u32| LEFT + (RIGHT - LEFT) * f64::from(waves) / f64::from(most);
    let y = |clocks: f64| BOTTOM - (BOTTOM - TOP) * (clocks / highest).min(1.0);
    let _ = write!(
        out,
        r#"<path class="step" d="M{LEFT} {BOTTOM}H{RIGHT}M{:.1} {TOP}V{BOTTOM}"/><text x="{LEFT}" y="{BOTTOM}" text-anchor="end">0</text><text x="{LEFT}" y="{}" text-anchor="end">{highest:.0}</text>"#,
        x(resident),
        TOP + 4.0
    );
    for &(waves, _) in &cases[0].1.clocks_by_waves {
        let _ = write!(
            out,
            r#"<text x="{:.1}" y="{}" text-anchor="middle">{waves}</text>"#,
            x(waves),
            HEIGHT - 4.0
        );
    }
    for (class, found) in cases {
        let shown = || found.clocks_by_waves.iter().filter(|it| it.1 <= highest);
        let points: Vec<_> = shown().map(|it| format!("{:.1},{:.1}", x(it.0), y(it.1))).collect();
        let _ = write!(out, r#"<polyline class="{class}" points="{}"/>"#, points.join(" "));
        for &(waves, clocks) in shown() {
            let _ = write!(
                out,
                r#"<circle class="{class}" cx="{:.1}" cy="{:.1}" r="2.5"><title>{clocks:.0} clocks</title></circle>"#,
                x(waves),
                y(clocks)
            );
        }
    }
}
