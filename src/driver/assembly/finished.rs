//! The figures of code that comes without llc's comments: an object, or what a person wrote.

use super::figures::{Figures, Measure};
use crate::cost::{Cost, Launch, Pressure};
use crate::mir::Function;

impl Figures {
    /// The metadata has exact counts, and an object's descriptor only rounded ones.
    pub fn of_finished(function: &Function) -> Figures {
        let (target, launch, named) =
            (function.target(), Launch::of(function), Pressure::named(function));
        let stated = |key| function.setting(key).map(|it| it.min(u16::MAX.into()));
        let vgprs = stated(".vgpr_count").unwrap_or(target.vgpr_total(named.vgpr, named.agpr));
        let sgprs = stated(".sgpr_count").unwrap_or(named.sgpr + target.extra_sgprs());
        let mut figures = Figures {
            vgprs,
            agprs: stated(".agpr_count").unwrap_or(named.agpr),
            sgprs,
            spills: stated(".vgpr_spill_count").unwrap_or(0),
            sgpr_spills: stated(".sgpr_spill_count").unwrap_or(0),
            scratch_bytes: function.setting(".amdhsa_private_segment_fixed_size").unwrap_or(0),
            lds_bytes: launch.lds_bytes(),
            ..Figures::default()
        };
        figures.count(function.listing().lines().filter(|line| !line.ends_with(':')));
        // The descriptor, not the code, decides what a wave is given.
        if let Some(given) = stated(".amdhsa_next_free_vgpr") {
            figures.llc_occupancy =
                (target.waves_for_vgprs(given).min(target.waves_for_sgprs(sgprs)))
                    .min(target.waves_for_lds(launch.static_lds, launch.work_group));
            let allowed = figures.llc_occupancy.min(launch.waves_for_sgprs(target, sgprs));
            figures.occupancy = launch.resident_waves(target, allowed);
        }
        figures
    }
}

impl Measure {
    pub fn of_finished(function: &Function) -> Measure {
        let (figures, launch) = (Figures::of_finished(function), Launch::of(function));
        let waves = figures.occupancy.max(1);
        let cost =
            Cost::simulated(function.listing(), function.target(), &launch, waves, figures.spills);
        Measure::new(figures, cost.time)
    }
}
