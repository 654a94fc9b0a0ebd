//! Moves floating operations to where they cost least: out of loops, down to their readers, or
//! into an SGPR while they wait.

use smallvec::smallvec;

use super::code::{Code, Form, Read, Source, Step, StepId};
use super::elaborate::writes_scc;
use super::order::{Place, is_vcc};
use super::{Action, Context, Extractor, LEAST_GAIN, is_gain};
use crate::isa::{Bank, Basics, Flag};
use crate::mir::Block;

impl Extractor<'_> {
    /// Operands come before their readers on the way up, and after them on the way down.
    pub(super) fn move_code(&mut self) {
        (0..self.code.line.reachable).for_each(|index| _ = self.hoist(index));
        if self.code.prices.is_crowded() {
            (0..self.code.line.reachable).rev().for_each(|index| _ = self.sink(index));
            (0..self.code.line.reachable).for_each(|index| _ = self.keep_in_scalar(index));
        }
    }

    /// The step at an index if it floats, and whether it overwrites scc.
    fn floating(&self, index: u32) -> Option<(StepId, bool)> {
        let id = self.code.occupants[index as usize].filter(|&id| self.code.steps[id].is_pure)?;
        let step = &self.code.steps[id];
        let opcode = match step.form {
            // Nothing here knows where vcc is live.
            Form::Input if self.code.function().regs(step.origin).any(is_vcc) => return None,
            Form::Input => self.context.values.floating(step.origin)?.0.kind.opcode()?,
            Form::Operation(opcode) if !opcode.is_move() => opcode,
            _ => return None,
        };
        Some((id, writes_scc(opcode)))
    }

    fn hoist(&mut self, index: u32) -> Option<()> {
        let (id, writes_scc) = self.floating(index)?;
        let (line, step) = (&self.code.line, &self.code.steps[id]);
        let defs =
            step.pieces().map(|piece| self.code.def(piece.reg).map_or(step.place, |def| def.place));
        let (earliest, origin) = (defs.max().unwrap_or_default(), step.origin);
        let mut place = Some(line.hoisted(step.place, earliest)).filter(|&it| it != step.place)?;
        if writes_scc {
            place = line.clear_of_scc(place).filter(|&it| earliest < it)?;
        }
        let change = self.trial(true, |code| {
            let step = code.remove(id);
            code.add(Step { place, ..step });
            Some(())
        })?;
        tracing::debug!(index, change, "tries to leave a loop");
        is_gain(change).then(|| self.record_motion(origin, Action::Hoisted, change))
    }

    /// Gives each other block that reads the result a copy of the step. If none is left, it has sunk.
    fn sink(&mut self, index: u32) -> Option<()> {
        let (id, writes_scc) = self.floating(index)?;
        let code = &self.code;
        let (step, home) = (&code.steps[id], code.line.block(Place::own(index)));
        let (reg, origin) = (step.results[0], step.origin);
        (code.holding_of(reg) > LEAST_GAIN).then_some(())?;
        let block_of = |read: &Read| code.line.block(code.steps[read.step].place);
        let mut sites: Vec<(Place, Vec<Read>)> = Vec::new();
        for reads in code.registers[reg].readers.chunk_by(|a, b| block_of(a) == block_of(b)) {
            let above = Place::gap(code.steps[reads[0].step].place.index);
            let place = if writes_scc { code.line.clear_of_scc(above) } else { Some(above) };
            if block_of(&reads[0]) != home && reads.iter().all(|it| can_follow(code, home, it)) {
                sites.extend(place.map(|place| (place, reads.to_vec())));
            }
        }
        let keeps_reading = step.pieces().all(|piece| code.def(piece.reg).is_some());
        (keeps_reading && !sites.is_empty()).then_some(())?;
        let change = self.trial(true, |code| {
            sites.iter().for_each(|(place, reads)| recompute(code, id, *place, reads));
            Some(())
        })?;
        tracing::debug!(index, change, blocks = sites.len(), "tries to sink");
        let has_sunk = sites.len() == 1 && self.code.occupants[index as usize].is_none();
        let action = if has_sunk { Action::Sunk } else { Action::Recomputed };
        is_gain(change).then(|| self.record_motion(origin, action, change))
    }

    /// Reads a uniform result into an SGPR, and gives each reader a copy of that.
    fn keep_in_scalar(&mut self, index: u32) -> Option<()> {
        let (id, _) = self.floating(index)?;
        let (code, context) = (&self.code, self.context);
        let (origin, reg) = (code.steps[id].origin, code.steps[id].results[0]);
        let value = context.values.operand(origin, 0)?;
        let is_wanted = code.bank(reg) == Bank::Vgpr
            && code.whole(reg).dwords == 1
            && context.values.bounds(value).is_uniform
            && !context.escaping.contains(&reg)
            && code.holding_of(reg) > LEAST_GAIN;
        if !is_wanted {
            return None;
        }
        let (first_lane, home) = (Basics::get().first_lane, code.line.block(Place::own(index)));
        let class = context.target.operand_class(first_lane, 0)?;
        let class = context.target.class_for(Bank::Sgpr, 1)?.common_subclass(class)?;
        let mut readers = code.registers[reg].readers.clone();
        readers.dedup_by_key(|read| read.step);
        readers.retain(|read| can_follow(code, home, read));
        let change = self.trial(true, |code| {
            let step = |form, place, from, to, price| {
                let (results, sources) = (smallvec![to], smallvec![Source::Piece(from)]);
                Step { form, origin, place, results, sources, price, is_pure: true }
            };
            let (scalar, price) =
                (code.add_register(Some(class)), code.prices.of_opcode(first_lane));
            let below = Place::own(index).after();
            code.add(step(Form::Operation(first_lane), below, code.whole(reg), scalar, price));
            for read in readers {
                let reader = &code.steps[read.step];
                let is_folded = has_room_on_bus(code, context, reader);
                let price = if is_folded { 0.0 } else { code.prices.of_move(Bank::Vgpr) };
                let place = Place::gap(reader.place.index);
                let copy = code.add_register(code.registers[reg].class);
                code.add(step(Form::Copy, place, code.whole(scalar), copy, price));
                code.redirect(&[read], reg, copy);
            }
            Some(())
        })?;
        tracing::debug!(index, change, "tries an SGPR");
        is_gain(change).then(|| self.record_motion(origin, Action::KeptInScalar, change))
    }
}

/// Whether new code right above a reader runs for all the lanes that the reader needs.
fn can_follow(code: &Code<'_>, home: Block, read: &Read) -> bool {
    let (facts, reader) = (code.line.facts, &code.steps[read.step]);
    let (inst, block) = (&facts.function()[reader.origin], code.line.block(reader.place));
    let is_below_exit = inst.has(Flag::Terminator)
        && code.line.exit_of(block) != Some(Place::gap(reader.place.index));
    let is_fixed = match reader.form {
        Form::Input => inst.is_phi() || inst.has(Flag::Convergent) || is_below_exit,
        form => matches!(form, Form::Phi(_)),
    };
    !is_fixed
        && reader.place.is_own()
        && !facts.structure().is_rejoining(reader.origin)
        && facts.structure().divergent_exit(facts.layout(), home, block).is_none()
}

/// Whether llc can fold one more scalar into a step.
fn has_room_on_bus(code: &Code<'_>, context: &Context<'_>, step: &Step) -> bool {
    let opcode = context.values.floating(step.origin).and_then(|(node, _)| node.kind.opcode());
    let scalars = step.pieces().filter(|it| code.bank(it.reg) == Bank::Sgpr).count();
    opcode.is_some_and(|opcode| scalars < context.target.bus_width(opcode))
}

fn recompute(code: &mut Code<'_>, id: StepId, place: Place, reads: &[Read]) {
    let mut step = Step { place, ..code.steps[id].clone() };
    let old = step.results[0];
    for result in &mut step.results {
        *result = code.add_register(code.registers[*result].class);
    }
    let new = step.results[0];
    code.add(step);
    code.redirect(reads, old, new);
}
