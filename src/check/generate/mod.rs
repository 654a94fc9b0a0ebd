//! Random functions that llc's verifier accepts, for testing passes and rules.
//!
//! Invariants:
//! - The text is a function of the seed, the CPU and the form.
//! - Whatever a function loads flows into its result, its loops end, its indices are in range,
//!   and its memory operands tell the truth, so that a wrong pass shows.

mod control;
mod memory;
mod values;
mod writer;

use fastrand::Rng;

use self::memory::{Bases, Pending};
use self::writer::Writer;
use crate::isa::{Bank, Target};

/// The stage of compilation that a function looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// PHIs, `REG_SEQUENCE`, the control-flow pseudos and the indirect ones.
    Ssa,
    /// As the scheduler sees it: registers written again and in parts, and exec in the open.
    Lowered,
}

/// The values that the next instruction may use.
#[derive(Clone, Default)]
struct Scope {
    vectors: Vec<String>,
    scalars: Vec<String>,
    /// Values that nothing has used yet.
    unseen: Vec<String>,
}

struct Generator<'a> {
    target: &'a Target,
    form: Form,
    rng: Rng,
    writer: Writer<'a>,
    scope: Scope,
    bases: Bases,
    /// The rest of the runs of neighbouring accesses that have been started.
    pending: Vec<Pending>,
    /// Whether `m0` is known to hold the LDS limit.
    limit_is_set: bool,
}

const DEEPEST: u32 = 2;

/// A MIR file with one function, `f`.
pub fn generate(seed: u64, target: &Target, form: Form) -> String {
    let mut writer = Writer::new(target);
    let mut live_ins = Vec::new();
    let mut next = [8, 0];
    let mut input = |bank: Bank, dwords: u32| {
        let (prefix, next) =
            if bank == Bank::Sgpr { ("sgpr", &mut next[0]) } else { ("vgpr", &mut next[1]) };
        let names: Vec<String> =
            (*next..*next + dwords).map(|number| format!("{prefix}{number}")).collect();
        *next += dwords;
        let name = format!("${}", names.join("_"));
        let value = writer.define(bank, dwords, &format!("COPY {name}"));
        live_ins.push(name);
        value
    };
    let bases = Bases::new(&mut input);
    let vectors = (0..3).map(|_| input(Bank::Vgpr, 1)).collect();
    let scalars = (0..2).map(|_| input(Bank::Sgpr, 1)).collect();
    let (rng, scope) = (Rng::with_seed(seed), Scope { vectors, scalars, unseen: Vec::new() });
    let mut generator = Generator {
        target,
        form,
        rng,
        writer,
        scope,
        bases,
        pending: Vec::new(),
        limit_is_set: false,
    };
    let result = generator.region(0);
    generator.writer.line(&format!("S_ENDPGM 0, implicit {result}"));
    let wave = format!("+wavefrontsize{}", target.wave_size());
    format!(
        "--- |
  target triple = \"amdgcn-amd-amdhsa\"
  define void @f(ptr addrspace(1) noalias %p0, ptr addrspace(1) %p1, ptr addrspace(1) %p2) #0 {{
    ret void
  }}
  attributes #0 = {{ \"target-cpu\"=\"{}\" \"target-features\"=\"{wave}\" }}
  !0 = !{{!\"root\"}}
  !1 = !{{!\"int\", !0, i64 0}}
  !2 = !{{!\"float\", !0, i64 0}}
  !3 = !{{!1, !1, i64 0}}
  !4 = !{{!2, !2, i64 0}}
...
---
name: f
tracksRegLiveness: true
machineFunctionInfo:
  scratchRSrcReg: '$sgpr0_sgpr1_sgpr2_sgpr3'
  frameOffsetReg: '$sgpr33'
  stackPtrOffsetReg: '$sgpr32'
body: |
{}...
",
        target.cpu(),
        generator.writer.finish(&live_ins.join(", "))
    )
}

impl Generator<'_> {
    /// Emits some statements whose values end with them, and returns one that depends on all.
    fn region(&mut self, depth: u32) -> String {
        let outer = self.scope.clone();
        let pending = std::mem::take(&mut self.pending);
        self.scope.unseen.clear();
        for _ in 0..self.rng.u32(4..if depth == 0 { 32 } else { 12 }) {
            match self.rng.u32(..32) {
                0..12 if !self.pending.is_empty() => self.continue_run(),
                0..16 => self.start_run(),
                16 => self.barrier(),
                17 => self.narrow_exec(),
                18 if self.form == Form::Ssa => self.indirect(),
                19..22 if depth < DEEPEST => self.control_flow(depth + 1),
                _ => self.arithmetic(),
            }
        }
        while !self.pending.is_empty() {
            self.continue_run();
        }
        let result = self.fold_unseen();
        (self.scope, self.pending) = (outer, pending);
        result
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    fn pick<T: Clone, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.rng.usize(..N)].clone()
    }

    fn vector(&mut self) -> String {
        self.scope.vectors[self.rng.usize(..self.scope.vectors.len())].clone()
    }

    fn scalar(&mut self) -> String {
        self.scope.scalars[self.rng.usize(..self.scope.scalars.len())].clone()
    }

    /// Makes each dword of a new register available, and sees to it that the result needs it.
    fn offer(&mut self, register: &str, bank: Bank, dwords: u32) {
        for at in 0..dwords {
            let value =
                if dwords == 1 { register.to_owned() } else { format!("{register}.sub{at}") };
            let pool =
                if bank == Bank::Sgpr { &mut self.scope.scalars } else { &mut self.scope.vectors };
            pool.push(value.clone());
            self.scope.unseen.push(value);
        }
    }
}
