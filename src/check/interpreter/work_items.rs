//! What a kernel may assume of the work-item IDs that it starts with.

use crate::isa::PhysReg;
use crate::mir::Function;

/// Some bits of a VGPR, which hold a number below `limit`.
#[derive(Clone, Copy, Debug)]
pub struct WorkItemId {
    pub vgpr: u32,
    pub mask: u32,
    pub limit: u32,
}

const LARGEST_GROUP: u32 = 1024;

/// The number that follows `key`.
fn number_after(text: &str, key: &str) -> Option<u32> {
    let (_, rest) = text.split_once(key)?;
    rest.trim_start().split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
}

impl WorkItemId {
    pub fn all(function: &Function) -> Vec<WorkItemId> {
        let is_kernel =
            function.ir().and_then(|ir| ir.calling_convention()) == Some("amdgpu_kernel");
        let info =
            function.section("machineFunctionInfo").filter(|_| is_kernel).unwrap_or_default();
        let sizes = function.attribute("amdgpu-flat-work-group-size");
        let group = sizes.and_then(|sizes| number_after(sizes, ",")).unwrap_or(LARGEST_GROUP);
        let described = |key: &str| {
            let entry = info.split_once(key)?.1.split('}').next()?;
            let name =
                entry.split_once('$')?.1.split(|it: char| !it.is_ascii_alphanumeric()).next()?;
            let mask = number_after(entry, "mask:").unwrap_or(u32::MAX);
            let vgpr = PhysReg::by_name(name)?.number()?;
            (mask != 0).then_some(WorkItemId { vgpr, mask, limit: group.max(1) })
        };
        ["workItemIDX:", "workItemIDY:", "workItemIDZ:"].into_iter().filter_map(described).collect()
    }

    /// Brings this ID, in a value of its register, into range.
    pub fn fit(&self, value: u32) -> u32 {
        let shift = self.mask.trailing_zeros();
        value & !self.mask | (((value & self.mask) >> shift) % self.limit) << shift
    }
}
