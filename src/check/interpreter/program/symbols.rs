//! The addresses of stack objects and globals: distinct, aligned, and far from each other.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::check::interpreter::hash;
use crate::mir::Function;

/// Where the objects start that `localstackalloc` has laid out as one block.
const LOCAL_BLOCK: u32 = 1 << 30;
const ELSEWHERE: u32 = 1 << 29;

pub struct Symbols {
    stack: FxHashMap<u32, Range<u32>>,
}

fn alone(number: u32) -> u32 {
    number.wrapping_add(1) << 20
}

impl Symbols {
    pub fn new(function: &Function) -> Symbols {
        let object = |(number, bytes, offset): (u64, u64, Option<u64>)| {
            let start =
                offset.map_or(alone(number as u32), |it| LOCAL_BLOCK.wrapping_add(it as u32));
            (number as u32, start..start.saturating_add(bytes as u32))
        };
        Symbols { stack: function.stack_objects().into_iter().map(object).collect() }
    }

    pub fn move_stack(&mut self) {
        self.stack.values_mut().for_each(|it| *it = it.start ^ ELSEWHERE..it.end ^ ELSEWHERE);
    }

    pub fn stack_objects(&self) -> Vec<Range<u32>> {
        self.stack.values().cloned().collect()
    }

    /// MIR has `target-flags(amdgpu-rel32-lo) @table + 4` where assembly has `table@rel32@lo+4`.
    pub fn value(&self, text: &str) -> u64 {
        // Metadata and register masks are numbered and spelled differently from file to file.
        if text.starts_with(['!', '<']) || text.starts_with("CustomRegMask") {
            return 0;
        }
        let flagged = text.strip_prefix("target-flags(").and_then(|it| it.split_once(") "));
        let (flags, text) = flagged.unwrap_or(("", text));
        let split = |sign: char| {
            let (name, offset) = text.rsplit_once(sign)?;
            Some((name.trim_end(), offset.trim_start().parse::<u32>().ok()?))
        };
        let negative = || split('-').map(|(name, offset)| (name, offset.wrapping_neg()));
        let (name, offset) = split('+').or_else(negative).unwrap_or((text, 0));
        let name = name.trim_start_matches('@');
        let (name, kind) = name.split_once('@').unwrap_or((name, flags));
        let stack_object = name.strip_prefix("%stack.").and_then(|rest| rest.split('.').next());
        let base = match stack_object.and_then(|number| number.parse::<u32>().ok()) {
            Some(number) => self.stack.get(&number).map_or(alone(number), |it| it.start),
            None if kind.ends_with("hi") => return 0,
            None => hash::of((name, kind.contains("got"))) as u32 & 0x3fff_0000,
        };
        base.wrapping_add(offset).into()
    }
}
