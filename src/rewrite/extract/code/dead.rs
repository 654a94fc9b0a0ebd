//! Removes the steps that nothing needs.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{Code, Step, StepId};

/// A dead cycle, or the code that only one instruction needs, is followed for so many steps.
pub const HORIZON: usize = 24;

impl Code<'_> {
    /// Removes what the trial has left dead, small cycles of PHIs included.
    pub fn sweep(&mut self) {
        while let Some(reg) = self.suspects.pop() {
            let Some(def) = self.registers[reg].def.filter(|&def| self.steps[def].is_pure) else {
                continue;
            };
            if self.readers_of(def).next().is_none() {
                self.remove(def);
            } else if self.line.cfg.loop_depth(self.line.block(self.steps[def].place)) > 0 {
                self.dead_cycle(def)
                    .unwrap_or_default()
                    .into_iter()
                    .for_each(|it| drop(self.remove(it)));
            }
        }
    }

    /// All that depends on a step, if that is pure and little.
    fn dead_cycle(&self, start: StepId) -> Option<SmallVec<[StepId; HORIZON]>> {
        let mut members: SmallVec<[StepId; HORIZON]> = smallvec::smallvec![start];
        let mut next = 0;
        while let Some(&member) = members.get(next) {
            for reader in self.readers_of(member) {
                if !members.contains(&reader) {
                    (self.steps[reader].is_pure && members.len() < HORIZON).then_some(())?;
                    members.push(reader);
                }
            }
            next += 1;
        }
        Some(members)
    }

    /// Removes every pure step that no other kind of step depends on. Returns those that cost time.
    pub fn remove_dead(&mut self) -> Vec<StepId> {
        // A free step that reads no register, such as the copy of an argument, is in nobody's way.
        let stays = |step: &Step| !step.is_pure || step.price == 0.0 && step.sources.is_empty();
        let mut pending: Vec<StepId> =
            (0..self.steps.len()).filter(|&id| stays(&self.steps[id])).collect();
        let mut needed: FxHashSet<StepId> = pending.iter().copied().collect();
        while let Some(id) = pending.pop() {
            let defs = self.steps[id].pieces().filter_map(|piece| self.registers[piece.reg].def);
            pending.extend(defs.filter(|&def| needed.insert(def)));
        }
        let mut dead: Vec<StepId> =
            (0..self.steps.len()).filter(|id| !needed.contains(id)).collect();
        dead.iter().for_each(|&id| drop(self.remove(id)));
        self.suspects.clear();
        dead.retain(|&id| self.steps[id].price > 0.0);
        dead
    }
}
