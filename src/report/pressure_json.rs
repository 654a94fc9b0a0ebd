//! `pressure --json`.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::cost::Pressure;
use crate::cost::simulator::HotLoop;
use crate::isa::LaneMask;
use crate::mir::{Block, Reg};
use crate::report::profile::{Headroom, Profile};

#[derive(Serialize)]
pub struct FunctionPressure<'a> {
    name: &'a str,
    peak: Counts,
    #[serde(skip_serializing_if = "Option::is_none")]
    lower_bound: Option<Counts>,
    allocation: &'a Headroom,
    #[serde(skip_serializing_if = "Option::is_none")]
    hot_loop: Option<&'a HotLoop>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    advice: &'a [String],
    blocks: Vec<BlockPressure<'a>>,
}

#[derive(Serialize)]
struct BlockPressure<'a> {
    number: u32,
    live_in: Masks<'a>,
    live_out: Masks<'a>,
    points: Vec<Counts>,
}

#[derive(Serialize)]
struct Counts {
    sgpr: u32,
    vgpr: u32,
    agpr: u32,
}

impl From<Pressure> for Counts {
    fn from(Pressure { sgpr, vgpr, agpr }: Pressure) -> Counts {
        Counts { sgpr, vgpr, agpr }
    }
}

/// An object from register names to lane masks in hex.
struct Masks<'a>(&'a Profile<'a>, &'a [(Reg, LaneMask)]);

impl Serialize for Masks<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Masks(profile, live) = self;
        let mut map = serializer.serialize_map(None)?;
        for &(reg, lanes) in live.iter().filter(|entry| profile.meter.counts(entry.0)) {
            map.serialize_entry(&profile.function.reg_name(reg), &format_args!("{lanes:x}"))?;
        }
        map.end()
    }
}

impl<'a> FunctionPressure<'a> {
    pub fn new(
        profile: &'a Profile,
        headroom: &'a Headroom,
        bound: Option<Pressure>,
        advice: &'a [String],
    ) -> Self {
        let block = |&block: &Block| BlockPressure {
            number: profile.function[block].number,
            live_in: Masks(profile, profile.liveness.live_in(block)),
            live_out: Masks(profile, profile.liveness.live_out(block)),
            points: profile.points[profile.points_of(block)]
                .iter()
                .map(|it| it.pressure.into())
                .collect(),
        };
        FunctionPressure {
            name: profile.function.name(),
            peak: profile.peak().into(),
            lower_bound: bound.map(Counts::from),
            allocation: headroom,
            hot_loop: headroom.hot_loop.as_ref(),
            advice,
            blocks: profile.function.layout().iter().map(block).collect(),
        }
    }
}
