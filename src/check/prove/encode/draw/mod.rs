//! Writes a case out as a machine function, given a value for each unknown.

mod attributes;
mod instructions;
mod registers;

use rustc_hash::FxHashMap;

use super::Encoder;
use crate::check::prove::symbols::{InstId, Thing, ValueId};
use crate::isa::meaning::Bits;
use crate::isa::{Opcode, RegClass};
use crate::mir::Module;

/// How a function gets the values that no instruction of the rule makes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Inputs {
    /// From moves of the given numbers.
    Constants,
    /// As arguments, unless the rule asks for a constant.
    Arguments,
    /// As the given numbers, mixed with an argument so that no analysis knows them.
    Hidden,
}

/// How a function gets a lane that is off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exec {
    /// From its caller, so exec is the same throughout.
    Given,
    /// It clears exec around the instructions that are to skip the lane.
    Written,
}

#[derive(Clone)]
struct Register {
    name: String,
    is_scalar: bool,
    class: Option<RegClass>,
}

struct Page<'p, 'e, 't> {
    encoder: &'p Encoder<'e, 't>,
    eval: &'p dyn Fn(Bits<'t>) -> u64,
    inputs: Inputs,
    exec: Exec,
    /// The instructions that are still to be written, in the order of their positions.
    pending: Vec<(InstId, Opcode)>,
    registers: FxHashMap<ValueId, Register>,
    names: Vec<String>,
    live_ins: Vec<String>,
    /// The first free SGPR and VGPR.
    free: [u32; 2],
    head: String,
    code: String,
    /// What the function's end reads.
    results: Vec<String>,
    is_on: bool,
    last_m0: Option<ValueId>,
    last_access: Option<InstId>,
}

impl<'t> Encoder<'_, 't> {
    /// A MIR file; `None` if the case cannot be written down.
    pub fn draw(
        &self,
        eval: &dyn Fn(Bits<'t>) -> u64,
        inputs: Inputs,
        exec: Exec,
    ) -> Option<String> {
        let (path, symbols) = (&self.case.path, self.symbols);
        let mut pending = Vec::new();
        for &(inst, domain) in &path.insts {
            let like_root = path.roots.iter().filter_map(|&it| self.opcode(it));
            let choices = self.guards.domains.opcodes(domain);
            let mut choices =
                like_root.filter(|it| choices.contains(it)).chain(choices.iter().copied());
            // An instruction about which nothing was asked need not be there.
            if self.guards.domains.opcodes(domain).len() < 4096 {
                pending.push((inst, choices.find(|&it| self.target.supports(it))?));
            }
        }
        pending.reverse();
        pending.sort_by_key(|it| eval(symbols.position(it.0)));
        let mut page = Page {
            encoder: self,
            eval,
            inputs,
            exec,
            pending,
            registers: FxHashMap::default(),
            names: Vec::new(),
            live_ins: Vec::new(),
            free: [4, 0],
            head: String::new(),
            code: String::new(),
            results: Vec::new(),
            is_on: true,
            last_m0: None,
            last_access: None,
        };
        while !page.pending.is_empty() {
            page.instruction(0)?;
        }
        page.set_exec(true);
        Some(page.finish())
    }
}

impl<'t> Page<'_, '_, 't> {
    fn holds(&self, truth: Bits<'t>) -> bool {
        (self.eval)(self.encoder.if_asked(truth)) == 1
    }

    fn answer(&self, name: &'t str, arguments: &[Thing]) -> Option<u64> {
        let symbols = self.encoder.symbols;
        self.holds(symbols.holds(name, arguments))
            .then(|| (self.eval)(symbols.gives(name, arguments)))
    }

    fn finish(self) -> String {
        let live_ins = if self.live_ins.is_empty() {
            String::new()
        } else {
            format!("  liveins: {}\n", self.live_ins.join(", "))
        };
        let reads: String = self.results.iter().map(|it| format!(", implicit {it}")).collect();
        self.module()
            + &Module::wrap_body(&format!(
                "bb.0:\n{live_ins}{}{}  S_ENDPGM 0{reads}\n",
                self.head, self.code
            ))
    }
}
