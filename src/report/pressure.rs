//! The pressure report: one screen for each kernel.

use std::collections::BTreeMap;
use std::fmt::Write;

use ariadne::{Color, Fmt};

use super::places::{Place, Places};
use super::{count, printable};
use crate::cost::{DEFAULT_WORK_GROUP, Pressure};
use crate::isa::Bank;
use crate::mir::Reg;
use crate::report::profile::{Headroom, Holder, Holders, Profile, Resource, Role};

/// With the headings and advice, this fills a terminal of 24 lines.
const MOST_ROWS: usize = 8;
const WIDTH: usize = 100;

fn resource_name(resource: Resource) -> &'static str {
    match resource {
        Resource::Vgpr => "VGPRs",
        Resource::Agpr => "AGPRs",
        Resource::Sgpr => "SGPRs",
        Resource::Lds => "LDS",
        Resource::WorkGroupSize => "amdgpu-flat-work-group-size",
        Resource::WavesPerEu => "amdgpu-waves-per-eu",
    }
}

/// Such as `3 waves of 8 on gfx942, limited by VGPRs`.
pub(super) fn headline(profile: &Profile, headroom: &Headroom) -> String {
    let (function, target) = (profile.function, profile.function.target());
    let cpu = if function.cpu_is_named() {
        target.cpu().to_owned()
    } else {
        format!("{} (assumed; see --cpu)", target.cpu())
    };
    if headroom.figures.occupancy == 0 {
        return format!("a function on {cpu}, which runs at its callers' occupancy");
    }
    let limits: Vec<_> = headroom.limits.iter().map(|it| resource_name(it.resource)).collect();
    let limited = if limits.is_empty() {
        String::new()
    } else {
        format!(", limited by {}", limits.join(" and "))
    };
    format!(
        "{} of {} on {cpu}{limited}",
        count(headroom.figures.occupancy, "wave"),
        target.max_waves()
    )
}

/// The labelled lines under the headline.
pub(super) fn summary(profile: &Profile, headroom: &Headroom) -> Vec<(&'static str, String)> {
    let figures = headroom.figures;
    let unless_zero = |number: u32, text: String| if number > 0 { text } else { String::new() };
    let mut registers = format!(
        "{}{}, {}, {}{}{}{}",
        count(figures.vgprs, "VGPR"),
        unless_zero(figures.agprs, format!(" (with {})", count(figures.agprs, "AGPR"))),
        count(figures.sgprs, "SGPR"),
        count(figures.spills, "spill"),
        unless_zero(
            figures.sgpr_spills,
            format!(", {} in VGPR lanes", count(figures.sgpr_spills, "SGPR"))
        ),
        unless_zero(figures.lds_bytes, format!(", {} B of LDS", figures.lds_bytes)),
        unless_zero(figures.scratch_bytes, format!(", {} B of scratch", figures.scratch_bytes)),
    );
    if figures.llc_occupancy > figures.occupancy {
        registers += &format!("; llc reports {}", count(figures.llc_occupancy, "wave"));
    }
    let mut lines = vec![(if headroom.estimated { "estimated" } else { "allocated" }, registers)];

    let vector = profile.highest(false).map_or(0, |point| profile.registers(point, false));
    let gap = match figures.vgprs.abs_diff(vector) {
        _ if headroom.estimated => String::new(),
        // Finished code need not be llc's.
        gap if profile.function.is_finished() && figures.vgprs > vector => {
            format!("; it takes {} beyond that", count(gap, "VGPR"))
        }
        _ if profile.function.is_finished() => String::new(),
        _ if figures.spills > 0 => format!("; llc spilled to fit in {}", figures.vgprs),
        0 => "; llc allocated no more".to_owned(),
        gap if figures.vgprs > vector => {
            format!("; llc allocated {} beyond that", count(gap, "VGPR"))
        }
        gap => format!("; llc reordered or recomputed to save {gap}"),
    };
    let peaks = format!("{} and {}", count(vector, "VGPR"), count(profile.peak().sgpr, "SGPR"));
    lines.push(("pressure", format!("at most {peaks} are live{gap}")));
    if figures.occupancy > 0 {
        lines.push(("next step", next_step(headroom, vector)));
    }
    if let Some(cap) = headroom.default_group_cap {
        let cause = format!("the default work-group size of {}", DEFAULT_WORK_GROUP.1);
        lines.push(("", format!("or state a smaller size: {cause} caps VGPRs at {cap}")));
    }
    lines.extend(super::hot_loop::lines(headroom));
    lines
}

/// How far the peak is from `floor`, which no order of the same instructions can get below.
pub fn bound(profile: &Profile, headroom: &Headroom, floor: Pressure) -> String {
    let (scalar, peak) = (headroom.is_scalar(), profile.peak());
    let (floor, reached, unit) = match scalar {
        true => (floor.sgpr, peak.sgpr, "SGPR"),
        false => {
            let live = profile.points.iter().map(|it| it.pressure.vgpr + it.pressure.agpr);
            (floor.vgpr, live.max().unwrap_or(0), "VGPR")
        }
    };
    let verdict = if reached <= floor { "optimal: " } else { "" };
    format!("{verdict}no order of these instructions needs fewer than {}", count(floor, unit))
}

fn next_step(headroom: &Headroom, vector: u32) -> String {
    let figures = headroom.figures;
    let stop_spilling = (figures.spills > 0).then(|| match vector.saturating_sub(figures.vgprs) {
        0 => format!("the live values fit in {} VGPRs, but llc could not pack them", figures.vgprs),
        excess => {
            format!("shed {} to fit in {} and stop spilling", count(excess, "VGPR"), figures.vgprs)
        }
    });
    let Some(next) = headroom.next_occupancy.filter(|_| stop_spilling.is_none()) else {
        return stop_spilling.unwrap_or_else(|| "none: no more waves fit".to_owned());
    };
    let (mut actions, mut goals) = (Vec::new(), Vec::new());
    for limit in &headroom.limits {
        let name = resource_name(limit.resource);
        actions.push(match limit.resource {
            Resource::Lds => format!("shed {} B of LDS", limit.shed),
            Resource::WorkGroupSize => format!("narrow {name}"),
            Resource::WavesPerEu => format!("raise {name}"),
            _ => format!("shed {}", count(limit.shed, name.trim_end_matches('s'))),
        });
        goals.extend((limit.shed > 0).then(|| limit.goal.to_string()));
    }
    let subject =
        if goals.len() == actions.len() { goals.join(" with ") } else { "that".to_owned() };
    format!("{}: {subject} gets you {next} waves", actions.join(" and "))
}

pub(super) fn is_scalar(profile: &Profile, reg: Reg) -> Option<bool> {
    match profile.function.bank(reg) {
        Bank::Other => None,
        bank => Some(bank == Bank::Sgpr),
    }
}

struct Row {
    role: Role,
    registers: u32,
    name: String,
    text: String,
}

/// Groups by source line. One MIR line holds few registers, so those are grouped by opcode.
fn rows(holders: &[Holder], places: &Places) -> Vec<Row> {
    let mut groups: BTreeMap<(Role, Option<Place>), Vec<Option<Place>>> = BTreeMap::new();
    for holder in holders {
        let place = holder.maker.map(|inst| places.of(inst));
        let key = place.clone().zip(holder.maker).map(|(place, inst)| match place.is_mir {
            true => Place { line: 0, text: places.function[inst].name().to_owned(), ..place },
            false => place,
        });
        groups.entry((holder.role, key)).or_default().push(place);
    }
    let row = |((role, key), members): ((Role, Option<Place>), Vec<Option<Place>>)| {
        let registers = members.len() as u32;
        let mut members: Vec<Place> = members.into_iter().flatten().collect();
        members.sort();
        members.dedup();
        let (name, text) = match (&members[..], key) {
            ([first, .., last], Some(key)) => (
                format!("{}-{}", first.short_name(), last.line),
                format!("{} × {}", members.len(), key.text),
            ),
            ([only], _) => match only.inlining() {
                Some(inlining) => (only.short_name(), format!("({inlining}) {}", only.text)),
                None => (only.short_name(), only.text.clone()),
            },
            _ => ("on entry".to_owned(), String::new()),
        };
        Row { role, registers, name, text }
    };
    let mut rows: Vec<Row> = groups.into_iter().map(row).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.registers));
    rows
}

/// `start`, then as much of `text` as fits on the line.
fn clipped(start: String, text: &str) -> String {
    let room = WIDTH.saturating_sub(start.chars().count()).max(40);
    let ellipsis = if text.chars().count() > room { "…" } else { "" };
    let text: String = text.chars().take(room - ellipsis.len().min(1)).collect();
    printable(format!("{start}{text}{ellipsis}").trim_end())
}

/// `extra` holds more labelled lines, such as advice.
pub fn pressure(
    profile: &Profile,
    headroom: &Headroom,
    places: &Places,
    extra: &[(&str, String)],
    color: bool,
) -> String {
    let tint = |text: String, tint: Color| text.fg(color.then_some(tint)).to_string();
    let name = tint(printable(&super::demangled(profile.function.name())), Color::Cyan);
    let mut out = format!("{name}: {}\n", headline(profile, headroom));
    for (label, text) in summary(profile, headroom).iter().chain(extra) {
        let text =
            if *label == "next step" { tint(text.clone(), Color::Green) } else { printable(text) };
        let _ = writeln!(out, "  {label:<11}{text}");
    }
    let scalar = headroom.is_scalar();
    let Some(peak) = profile.highest(scalar).filter(|&it| profile.registers(it, scalar) > 0) else {
        return out;
    };

    let mut holders = Holders::new(profile).at(peak);
    holders.retain(|holder| is_scalar(profile, holder.reg) == Some(scalar));
    let block = profile.points[peak].block;
    let place = profile.instruction_at(peak).map(|inst| places.of(inst));
    let at = place
        .as_ref()
        .map_or_else(|| format!("bb.{}", profile.function[block].number), Place::name);
    let inlining =
        place.and_then(|it| it.inlining()).map_or(String::new(), |it| format!(" ({it})"));
    let depth = match profile.cfg.loop_depth(block) {
        0 => "outside loops".to_owned(),
        1 => "in a loop".to_owned(),
        depth => format!("{depth} loops deep"),
    };
    let live = count(holders.len() as u32, if scalar { "SGPR" } else { "VGPR" });
    let _ = writeln!(
        out,
        "  {:<11}{}, {depth}, with {live} live:",
        "peak",
        printable(&(at + &inlining))
    );

    let rows = rows(&holders, places);
    let (shown, rest) = rows.split_at(rows.len().min(MOST_ROWS));
    let width = shown.iter().map(|row| row.name.chars().count()).max().unwrap_or(0);
    for role in Role::ALL {
        let total = |rows: &[Row]| {
            rows.iter().filter(|it| it.role == role).map(|it| it.registers).sum::<u32>()
        };
        let others = match total(rest) {
            0 => String::new(),
            hidden => format!(" ({hidden} from lines not shown)"),
        };
        if total(&rows) > 0 {
            let heading = tint(format!("{:>7}  {}", total(&rows), role.name()), Color::Yellow);
            let _ = writeln!(out, "{heading}{others}");
        }
        for row in shown.iter().filter(|row| row.role == role) {
            let start = format!("{:>11}  {:<width$}  ", row.registers, row.name);
            let _ = writeln!(out, "{}", clipped(start, &row.text));
        }
    }
    out
}
