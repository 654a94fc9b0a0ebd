//! Pressure along a function, as SVG.

use std::fmt::Write;

use crate::cost::Limits;
use crate::report::profile::Profile;

const WIDTH: f64 = 860.0;
const HEIGHT: f64 = 190.0;
/// The area inside the axes.
const LEFT: f64 = 36.0;
const RIGHT: f64 = WIDTH - 70.0;
const TOP: f64 = 18.0;
const BOTTOM: f64 = HEIGHT - 8.0;
/// A longer function is drawn with the highest of each column's points.
const MOST_COLUMNS: usize = 1500;
/// The least distance between two labels on an axis.
const LABEL_HEIGHT: f64 = 11.0;

/// `highest` is the most registers in any plot that this one is compared with.
pub fn svg(profile: &Profile, scalar: bool, highest: u32) -> String {
    let (target, points) = (profile.function.target(), profile.points.len().max(1));
    let ceiling = f64::from(highest.max(8)) * 1.12;
    let x = |point: usize| LEFT + (RIGHT - LEFT) * point as f64 / points as f64;
    let y = |load: u32| BOTTOM - (BOTTOM - TOP) * f64::from(load) / ceiling;
    let band = |class: &str, from: usize, to: usize| {
        let (left, width, height) = (x(from), x(to) - x(from), BOTTOM - TOP);
        format!(
            r#"<rect class="{class}" x="{left:.1}" y="{TOP}" width="{width:.1}" height="{height}"/>"#
        )
    };
    let mut out =
        format!(r#"<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="live registers">"#);
    out += &band("area", 0, points);

    let per_column = points.div_ceil(MOST_COLUMNS);
    let columns = || {
        (0..profile.points.len()).step_by(per_column).map(|it| it..(it + per_column).min(points))
    };
    let depth = |point: usize| profile.cfg.loop_depth(profile.points[point].block).min(3);
    let depths: Vec<_> =
        columns().map(|it| (it.clone().map(depth).max().unwrap_or(0), it)).collect();
    for run in depths.chunk_by(|a, b| a.0 == b.0).filter(|run| run[0].0 > 0) {
        let (depth, from, to) = (run[0].0, run[0].1.start, run[run.len() - 1].1.end);
        out += &band(&format!("loop depth{depth}"), from, to);
        if x(to) - x(from) > 50.0 {
            let label = if depth == 1 { "loop" } else { "inner loop" };
            let _ = write!(
                out,
                r#"<text x="{:.1}" y="{}">{label}</text>"#,
                x(from) + 4.0,
                BOTTOM - 5.0
            );
        }
    }

    let mut last_label = f64::NEG_INFINITY;
    let limits = Limits::new(profile.function);
    let limit = |waves| match scalar {
        true => limits.launch.max_sgprs(target, waves) - target.extra_sgprs(),
        false => target.max_vgprs(waves),
    };
    for waves in 1..=target.max_waves() {
        let resident = |allowed| limits.launch.resident_waves(target, allowed);
        let most = limit(waves);
        let allowed = (waves..=target.max_waves()).take_while(|&it| limit(it) == most).last();
        if allowed.map(resident) == Some(waves) && f64::from(most) <= ceiling {
            let level = y(most);
            let _ = write!(out, r#"<path class="step" d="M{LEFT} {level:.1}H{RIGHT}"/>"#);
            if level - last_label >= LABEL_HEIGHT {
                let (waves, base) = (crate::report::count(waves, "wave"), level + 3.5);
                let _ = write!(
                    out,
                    r#"<text x="{}" y="{base:.1}" text-anchor="end">{most}</text>"#,
                    LEFT - 5.0
                );
                let _ = write!(out, r#"<text x="{}" y="{base:.1}">{waves}</text>"#, RIGHT + 5.0);
                last_label = level;
            }
        }
    }

    let _ = write!(out, r#"<path class="load" d="M{LEFT} {BOTTOM}"#);
    for column in columns() {
        let load = column.clone().map(|point| profile.registers(point, scalar)).max().unwrap_or(0);
        let _ = write!(out, "V{:.1}H{:.1}", y(load), x(column.end));
    }
    let _ = write!(out, r#"V{BOTTOM}"/>"#);
    if let Some(peak) = profile.highest(scalar) {
        let (load, middle) = (profile.registers(peak, scalar), (x(peak) + x(peak + 1)) / 2.0);
        let label = crate::report::count(load, if scalar { "SGPR" } else { "VGPR" });
        let _ = write!(
            out,
            r#"<circle class="peak" cx="{middle:.1}" cy="{:.1}" r="3.5"/><text class="peak" x="{:.1}" y="12" text-anchor="middle">peak: {label}</text>"#,
            y(load),
            middle.clamp(LEFT + 40.0, RIGHT - 40.0),
        );
    }
    out + &format!(r#"<path class="cursor" d="M0 {TOP}V{BOTTOM}"/></svg>"#)
}
