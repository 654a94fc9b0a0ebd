//! What the page's script needs in order to say what is live at any point.

use rustc_hash::FxHashMap;
use serde_json::json;

use super::Version;
use crate::mir::Inst;
use crate::report::places::{Place, Places};
use crate::report::pressure::is_scalar;
use crate::report::profile::{Holders, Role};

/// Numbers each distinct place. Number 0 is for what has none.
struct Numbering<'a> {
    places: &'a Places<'a>,
    of_inst: FxHashMap<Inst, usize>,
    of_place: FxHashMap<Place, usize>,
    /// A name, the inlined calls, and the line's text.
    rows: Vec<[String; 3]>,
}

impl Numbering<'_> {
    fn number(&mut self, inst: Option<Inst>) -> usize {
        let Some(inst) = inst else { return 0 };
        *self.of_inst.entry(inst).or_insert_with(|| {
            *self.of_place.entry(self.places.of(inst)).or_insert_with_key(|place| {
                self.rows.push([
                    place.name(),
                    place.inlining().unwrap_or_default(),
                    place.text.clone(),
                ]);
                self.rows.len() - 1
            })
        })
    }
}

/// Each value is listed once with its range of points, so the size is linear in the function's.
pub fn json(Version { profile, places, .. }: &Version, scalar: bool) -> String {
    let rows = vec![["on entry".to_owned(), String::new(), String::new()]];
    let mut numbering =
        Numbering { places, of_inst: Default::default(), of_place: Default::default(), rows };
    let points = 0..profile.points.len();
    let loads: Vec<_> = points.clone().map(|point| profile.registers(point, scalar)).collect();
    let at: Vec<_> = points.map(|point| numbering.number(profile.instruction_at(point))).collect();
    let mut values = Vec::new();
    for (holder, live, registers) in Holders::new(profile).everywhere() {
        if is_scalar(profile, holder.reg) == Some(scalar) {
            let (place, name) =
                (numbering.number(holder.maker), profile.function.reg_name(holder.reg));
            values.push((live.start, live.end, registers, holder.role as u8, place, name));
        }
    }
    let data = json!({
        "unit": if scalar { "SGPR" } else { "VGPR" },
        "roles": Role::ALL.map(Role::name),
        "peak": profile.highest(scalar),
        "loads": loads,
        "at": at,
        "places": numbering.rows,
        "values": values,
    });
    data.to_string()
}
