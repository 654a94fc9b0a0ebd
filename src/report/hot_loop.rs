//! What bounds a kernel's hottest loop, in words.

use super::count;
use super::profile::Headroom;
use crate::cost::Unit;
use crate::cost::simulator::{Bottleneck, Bound, Location};

/// More waves are said to help if they save this share of the time.
const WORTH_SAYING: f64 = 0.02;

pub(super) fn unit_name(unit: Unit) -> &'static str {
    match unit {
        Unit::Scalar => "scalar unit",
        Unit::Vector => "vector unit",
        Unit::Transcendental => "transcendental unit",
        Unit::Matrix => "matrix unit",
        Unit::Lds => "LDS bandwidth",
        Unit::Memory => "cache bandwidth",
    }
}

/// The file's name and the line, if the code has line tables.
fn source_line(location: &Location) -> Option<&str> {
    let (line, _column) = location.source.as_deref()?.rsplit_once(':')?;
    line.rsplit('/').next()
}

fn cause(found: &Bottleneck) -> String {
    let at = |location| source_line(location).map(|line| format!(" at {line}"));
    match &found.bound {
        Bound::Unit { unit } => {
            format!("the {}, {:.0}% busy", unit_name(*unit), 100.0 * found.units[0].1)
        }
        Bound::Wait { at: wait, access, .. } => match (at(wait), access) {
            (Some(place), Some(access)) if source_line(access) != source_line(wait) => {
                match source_line(access).and_then(|it| it.rsplit_once(':')) {
                    Some((file, line)) if place.starts_with(&format!(" at {file}:")) => {
                        format!("the wait{place} for line {line}")
                    }
                    Some((file, line)) => format!("the wait{place} for {file}:{line}"),
                    None => format!("the wait{place}"),
                }
            }
            (Some(place), _) => format!("the wait{place}"),
            (None, Some(access)) => {
                let mnemonic = access.instruction.split(' ').next().unwrap_or_default();
                format!("`{}` after {mnemonic}", wait.instruction)
            }
            (None, None) => format!("`{}`", wait.instruction),
        },
        Bound::Barrier { at: barrier, .. } => {
            format!("the barrier{}", at(barrier).unwrap_or_default())
        }
        Bound::Issue => "how fast each wave issues".to_owned(),
    }
}

fn describe(found: &Bottleneck, next: Option<u32>) -> String {
    let more = found.clocks_by_waves.iter().find(|&&(waves, _)| Some(waves) == next);
    let outlook = more.map(|&(waves, clocks)| match 1.0 - clocks / found.clocks {
        saved if saved >= WORTH_SAYING => format!("; {waves} waves save {:.0}%", 100.0 * saved),
        _ => format!("; {waves} waves gain nothing"),
    });
    format!("{:.0} clocks, set by {}{}", found.clocks, cause(found), outlook.unwrap_or_default())
}

/// Labelled lines for the summary; none without finished code.
pub(super) fn lines(headroom: &Headroom) -> Vec<(&'static str, String)> {
    let Some(hot) = &headroom.hot_loop else { return Vec::new() };
    let size = count(hot.instructions as u32, "instruction");
    let subject = match (hot.depth, source_line(&hot.start)) {
        (0, _) => format!("none, so the whole function: {size}"),
        (_, Some(line)) => format!("{size} from {line}"),
        (depth, None) => format!("{size} at depth {depth}"),
    };
    vec![
        ("hot loop", subject),
        ("on a hit", describe(&hot.hit, headroom.next_occupancy)),
        ("on a miss", describe(&hot.miss, headroom.next_occupancy)),
    ]
}
