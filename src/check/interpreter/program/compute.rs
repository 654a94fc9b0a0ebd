//! Decodes the instructions that `isa::meaning` has a term for.
//!
//! It is a part of the decoder in `decode`, which holds its code, so the two import each other.

use std::rc::Rc;

use smallvec::SmallVec;

use super::decode::Decoder;
use super::{Action, M0, Place, SCC, Source};
use crate::isa::meaning::{Formula, Input, Kind, Meaning, Mode, Settings, Term};
use crate::isa::{Flag, Opcode};
use crate::mir::{Function, Instruction, Operand};

/// The flags that only a change of floats can take advantage of.
const FAST_MATH: [&str; 4] = ["nnan", "ninf", "nsz", "contract"];

/// A formula, and the terms of it that a run needs.
pub struct Code<T> {
    pub formula: Formula<T>,
    pub steps: Vec<Term>,
}

/// Where a variable of a formula gets its value.
#[derive(Clone, Copy, Debug)]
pub enum Feed {
    Value(Source),
    /// Each lane takes its own bit.
    Mask(Source),
    Lane,
}

pub struct Evaluation<T> {
    pub code: Rc<Code<T>>,
    pub feeds: SmallVec<[Feed; 3]>,
}

impl<T> Clone for Evaluation<T> {
    fn clone(&self) -> Self {
        Evaluation { code: self.code.clone(), feeds: self.feeds.clone() }
    }
}

pub struct Compute {
    pub evaluation: Evaluation<Meaning>,
    /// Whether it runs in each active lane, or once.
    pub vector: bool,
    pub to: Option<(Place, Term)>,
    /// `scc`, or the mask that a carry or a compare writes.
    pub flag: Option<Place>,
    /// Only a compare has one, and not where the code needs the true answer to make progress.
    pub site: Option<usize>,
}

impl Compute {
    pub fn meaning(&self) -> &Meaning {
        &self.evaluation.code.formula.meaning
    }

    /// The masks that it reads, or else the values.
    pub fn sources(&self, masks: bool) -> impl Iterator<Item = Source> {
        self.evaluation.feeds.iter().filter_map(move |feed| match (*feed, masks) {
            (Feed::Mask(source), true) | (Feed::Value(source), false) => Some(source),
            _ => None,
        })
    }
}

/// The bits of the mode register that a function starts with.
pub(super) fn initial_mode(function: &Function, mode: Mode) -> bool {
    let info = function.section("machineFunctionInfo").unwrap_or_default();
    let stated = |key| Some(info.split_once(key)?.1.trim_start().starts_with("true"));
    let keeps = |attribute| Some(!function.attribute(attribute)?.starts_with("preserve-sign"));
    match mode {
        Mode::Ieee => stated("ieee:").unwrap_or(function.attribute("amdgpu-ieee") != Some("false")),
        Mode::Flush32 => {
            let asked = keeps("denormal-fp-math-f32").or(keeps("denormal-fp-math"));
            stated("fp32-output-denormals:").or(asked) == Some(false)
        }
        Mode::FlushOthers => {
            stated("fp16-output-denormals:").or(keeps("denormal-fp-math")) == Some(false)
        }
    }
}

/// An instruction's fields. A constant that is a source stays a variable, so that formulas are shared.
pub(super) fn numbers(inst: &Instruction, opcode: Opcode) -> Settings {
    let number = |(described, operand): (&crate::isa::OperandInfo, &Operand)| {
        operand.as_imm().filter(|_| {
            described.is_number() && !matches!(described.name, "imm" | "simm16" | "src0")
        })
    };
    Settings {
        numbers: opcode.info().operands.iter().zip(&inst.operands).map(number).collect(),
        ..Settings::default()
    }
}

impl Decoder<'_> {
    fn code(&mut self, opcode: Opcode, settings: Settings) -> Option<Rc<Code<Meaning>>> {
        let target = self.function.target();
        let build = |(opcode, settings): &(Opcode, Settings)| {
            let formula = Formula::of(target, *opcode, settings)?;
            let Meaning { value, flag, poison, open_sign, open_denormal, kind, .. } =
                formula.meaning;
            let compared =
                if let Kind::Compare(it) = kind { it.operands.to_vec() } else { Vec::new() };
            let marks = [poison, open_sign, open_denormal]
                .into_iter()
                .filter(|&it| formula.constant(it) != Some(0));
            let steps = formula.steps(value.into_iter().chain(flag).chain(marks).chain(compared));
            Some(Rc::new(Code { formula, steps }))
        };
        self.formulas.entry((opcode, settings)).or_insert_with_key(build).clone()
    }

    /// `operation` is `AND`, `OR` or their like.
    pub fn emit_mask(
        &mut self,
        operation: &str,
        to: Place,
        a: impl Into<Source>,
        b: impl Into<Source>,
    ) {
        let opcode = Opcode::by_name(&format!("S_{operation}_B64"));
        let Some(code) = opcode.and_then(|it| self.code(it, Settings::default())) else { return };
        let to = code.formula.meaning.value.map(|value| (to, value));
        let evaluation =
            Evaluation { code, feeds: [a.into(), b.into()].into_iter().map(Feed::Value).collect() };
        self.emit(Action::Compute(Box::new(Compute {
            evaluation,
            vector: false,
            to,
            flag: None,
            site: None,
        })));
    }

    pub fn evaluation<T>(
        &mut self,
        inst: &Instruction,
        code: Rc<Code<T>>,
    ) -> Option<Evaluation<T>> {
        let mut feed = |input: &Input| {
            Some(match *input {
                Input::Operand { index, dword } => {
                    Feed::Value(self.source_at(inst, index)?.skip(dword))
                }
                Input::LaneBit(index) => Feed::Mask(self.source_at(inst, index)?),
                Input::Carry if inst.has(Flag::Valu) => Feed::Mask(self.slots.vcc().into()),
                Input::Carry => Feed::Mask(Place::scalar(SCC, 1).into()),
                Input::Exec => Feed::Value(self.slots.exec().into()),
                Input::M0 => Feed::Value(Place::scalar(M0, 1).into()),
                Input::Old => Feed::Value(self.place_at(inst, 0)?.into()),
                Input::Lane => Feed::Lane,
                Input::Factor { index, second } => {
                    Feed::Value(self.factors(inst, index)?[usize::from(second)].into())
                }
                _ => Feed::Value(Source::ZERO),
            })
        };
        let feeds = code.formula.inputs.iter().map(&mut feed).collect::<Option<_>>()?;
        Some(Evaluation { code, feeds })
    }

    /// Where the multiplication that gives an operand has left its factors.
    fn factors(&self, inst: &Instruction, index: usize) -> Option<[Place; 2]> {
        self.products
            .get(
                &inst
                    .operands
                    .get(index)?
                    .as_reg()
                    .filter(|it| it.reads() && it.sub.is_none())?
                    .reg,
            )
            .copied()
    }

    fn settings(&self, inst: &Instruction, opcode: Opcode) -> Settings {
        let (mut settings, semantics) = (numbers(inst, opcode), self.semantics);
        let counts = |word: &&&str| match **word {
            "exact" | "disjoint" => true,
            word if FAST_MATH.contains(&word) => semantics.exact_floats,
            _ => semantics.wrap_is_undefined,
        };
        settings.holds.extend(inst.flags.iter().filter(counts).map(|word| Input::Flag(word)));
        if !settings.holds.is_empty() {
            let numbers = inst.operands.iter().enumerate().filter(|it| it.1.as_reg().is_none());
            settings.holds.extend(numbers.map(|it| Input::IsNumber(it.0)));
        }
        settings.holds.extend(self.modes.iter().copied().map(Input::Mode));
        let mut products = (0..inst.operands.len()).filter(|&it| self.factors(inst, it).is_some());
        let fused = if semantics.fuses == Some(Fuse::Last) {
            products.next_back()
        } else {
            products.next()
        };
        settings.holds.extend(fused.map(Input::Fuses));
        settings
    }

    pub fn compute(&mut self, inst: &Instruction) -> Option<()> {
        let opcode =
            inst.opcode.filter(|_| !inst.has(Flag::MayLoad) && !inst.has(Flag::MayStore))?;
        let code = self.code(opcode, self.settings(inst, opcode))?;
        let (meaning, info) = (code.formula.meaning, opcode.info());
        let is_compare = matches!(meaning.kind, Kind::Compare(_));
        if meaning.is_float && !is_compare && (!self.semantics.exact_floats || self.in_other_mode) {
            return None;
        }
        let evaluation = self.evaluation(inst, code.clone())?;
        let vector = info.has(Flag::Valu) || self.place_at(inst, 0).is_some_and(|it| it.vector);
        let (exec, result) = (self.slots.exec(), self.place_at(inst, 0).filter(|_| info.defs > 0));
        let flag = meaning.flag.and_then(|_| match info.defs - usize::from(!is_compare) {
            1 => self.place_at(inst, info.defs - 1).or_else(|| Some(self.slots.fresh_mask())),
            _ if !vector => Some(Place::scalar(SCC, 1)),
            _ if info.implicit_defs.iter().all(|it| it.overlaps(crate::isa::PhysReg::exec())) => {
                Some(exec)
            }
            _ => Some(self.slots.vcc()),
        });
        let mut compute =
            Compute { evaluation, vector, to: result.zip(meaning.value), flag, site: None };
        if let (Some((factors, may_fuse)), Some(_)) = (meaning.product, self.semantics.fuses)
            && code.formula.constant(may_fuse) == Some(1)
        {
            let places = factors.map(|factor| {
                let place = self.slots.fresh(vector, result.map_or(1, |it| it.dwords));
                let keep = Compute {
                    evaluation: compute.evaluation.clone(),
                    to: Some((place, factor)),
                    ..compute
                };
                self.emit(Action::Compute(Box::new(keep)));
                place
            });
            self.products.extend(inst.results().next().map(|it| (it.reg, places)));
        }
        let saved = result.filter(|_| meaning.writes_exec && !is_compare);
        let old_exec = self.temporary(false, saved.map_or(1, |it| it.dwords.min(2)), 0);
        if saved.is_some() {
            let exec = Place { dwords: old_exec.dwords, ..exec };
            self.emit_move(old_exec, exec);
            compute.to = meaning.value.map(|value| (exec, value));
        }
        let is_steered = is_compare && !self.in_waterfall && !self.semantics.exact_compares;
        compute.site = is_steered.then(|| self.next_site());
        self.emit(Action::Compute(Box::new(compute)));
        match (saved, flag) {
            (Some(saved), _) => self.emit_move(saved, old_exec),
            (_, Some(flag)) if meaning.writes_exec => self.emit_move(exec, flag),
            (_, None) => self.clobber(inst),
            _ => {}
        }
        Some(())
    }
}

/// Which operand of a sum `contract` fuses, where both are products.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fuse {
    First,
    Last,
}
