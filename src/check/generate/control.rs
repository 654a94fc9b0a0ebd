//! Branches, loops, barriers and changes to exec.

use super::{Form, Generator};
use crate::isa::Bank;

/// A register whose value depends on the path taken: a PHI, or one that each path writes.
struct Variable {
    name: String,
    class: String,
    inputs: Vec<String>,
}

const CLOBBERS: &str = "implicit-def $exec, implicit-def $scc, implicit $exec";

impl Generator<'_> {
    fn exec(&self) -> &'static str {
        if self.mask_dwords() == 1 { "$exec_lo" } else { "$exec" }
    }

    /// `name` has `B` where the width of a mask goes.
    fn on_masks(&self, name: &str, inputs: &[&str]) -> String {
        self.writer.apply(&name.replace("_B", &format!("_B{}", self.target.wave_size())), inputs)
    }

    fn write_exec(&mut self, name: &str, inputs: &[&str]) {
        self.writer.line(&format!("{} = {}", self.exec(), self.on_masks(name, inputs)));
    }

    fn variable(&mut self, bank: Bank, dwords: u32) -> Variable {
        Variable {
            name: self.writer.new_register(),
            class: self.writer.class(bank, dwords),
            inputs: Vec::new(),
        }
    }

    /// Gives the variable its value on the way out of the current block.
    fn assign(&mut self, variable: &mut Variable, value: &str) {
        match self.form {
            Form::Ssa => variable.inputs.push(format!("{value}, %bb.{}", self.writer.block())),
            Form::Lowered => {
                self.writer.line(&format!("{}:{} = COPY {value}", variable.name, variable.class))
            }
        }
    }

    fn join(&mut self, Variable { name, class, inputs }: Variable, block: usize) -> String {
        if self.form == Form::Ssa {
            self.writer.prepend(block, &format!("{name}:{class} = PHI {}", inputs.join(", ")));
        }
        name
    }

    fn jump(&mut self, successors: &[usize], next: usize) {
        self.writer.jump(successors, next);
        self.limit_is_set = false;
    }

    fn restore_exec(&mut self, lanes: &str) {
        match self.form {
            Form::Ssa => self.writer.line(&format!("SI_END_CF {lanes}, {CLOBBERS}")),
            Form::Lowered => self.write_exec("S_OR_B", &[self.exec(), lanes]),
        }
    }

    pub fn barrier(&mut self) {
        let wait: &[&str] = if self.target.generation() < 12 {
            &["S_BARRIER"]
        } else {
            &["S_BARRIER_SIGNAL_IMM -1", "S_BARRIER_WAIT -1"]
        };
        ["ATOMIC_FENCE 5, 2"]
            .iter()
            .chain(wait)
            .chain(&["ATOMIC_FENCE 4, 2"])
            .for_each(|it| self.writer.line(it));
    }

    /// One store under fewer lanes, with no branch around it.
    pub fn narrow_exec(&mut self) {
        let (mask, exec) = (self.condition(), self.exec());
        let saved = self.define_mask(&format!("COPY {exec}"));
        self.write_exec("S_AND_B", &[&saved, &mask]);
        self.continue_with_store();
        self.write_exec("S_MOV_B", &[&saved]);
    }

    pub fn control_flow(&mut self, depth: u32) {
        let result = match self.rng.u32(..5) {
            0 => self.uniform_branch(depth),
            1 => self.repeat(depth, false),
            2 => self.repeat(depth, true),
            choice => self.divergent_branch(depth, choice == 3),
        };
        self.offer(&result, Bank::Vgpr, 1);
    }

    fn uniform_branch(&mut self, depth: u32) -> String {
        let [first, second, end] = [(); 3].map(|()| self.writer.new_block());
        let mut result = self.variable(Bank::Vgpr, 1);
        let [a, b] = [(); 2].map(|()| self.scalar());
        self.writer.line(&self.writer.apply("S_CMP_GT_U32", &[&a, &b]));
        self.writer.line(&format!("S_CBRANCH_SCC1 %bb.{second}, implicit $scc"));
        self.jump(&[second, first], first);
        for next in [second, end] {
            let value = self.region(depth);
            self.assign(&mut result, &value);
            self.jump(&[end], next);
        }
        self.join(result, end)
    }

    fn divergent_branch(&mut self, depth: u32, has_else: bool) -> String {
        let [side, flow] = [(); 2].map(|()| self.writer.new_block());
        let (condition, exec) = (self.condition(), self.exec());
        let mut result = self.variable(Bank::Vgpr, 1);
        let initial = self.fold_unseen();
        self.assign(&mut result, &initial);
        let waiting = if self.form == Form::Ssa {
            self.define_mask(&format!("SI_IF {condition}, %bb.{flow}, {CLOBBERS}"))
        } else {
            let all = self.define_mask(&format!("COPY {exec}, implicit-def {exec}"));
            let taken = self.define_mask(&self.on_masks("S_AND_B", &[&all, &condition]));
            let waiting = self.define_mask(&self.on_masks("S_XOR_B", &[&taken, &all]));
            self.write_exec("S_MOV_B_term", &[&taken]);
            self.writer.line(&format!("S_CBRANCH_EXECZ %bb.{flow}, implicit $exec"));
            waiting
        };
        let result = self.side(depth, [side, flow], result);
        if !has_else {
            self.restore_exec(&waiting);
            return result;
        }
        let [side, end] = [(); 2].map(|()| self.writer.new_block());
        let mut last = self.variable(Bank::Vgpr, 1);
        let done = if self.form == Form::Ssa {
            self.assign(&mut last, &result);
            self.define_mask(&format!("SI_ELSE {waiting}, %bb.{end}, {CLOBBERS}"))
        } else {
            let done = self.define_mask(&self.on_masks("S_OR_SAVEEXEC_B", &[&waiting]));
            self.assign(&mut last, &result);
            self.write_exec("S_XOR_B_term", &[exec, &done]);
            self.writer.line(&format!("S_CBRANCH_EXECZ %bb.{end}, implicit $exec"));
            done
        };
        let result = self.side(depth, [side, end], last);
        self.restore_exec(&done);
        result
    }

    /// The block that a divergent branch may skip, up to the start of the one after it.
    fn side(&mut self, depth: u32, [side, after]: [usize; 2], mut result: Variable) -> String {
        self.jump(&[after, side], side);
        let value = self.region(depth);
        self.assign(&mut result, &value);
        self.jump(&[after], after);
        self.join(result, after)
    }

    /// A loop that counts down from at most 3, in each lane or once for all.
    fn repeat(&mut self, depth: u32, divergent: bool) -> String {
        let [body, end] = [(); 2].map(|()| self.writer.new_block());
        let (bank, and, from) = if divergent {
            (Bank::Vgpr, "V_AND_B32_e32", self.vector())
        } else {
            (Bank::Sgpr, "S_AND_B32", self.scalar())
        };
        let starts = [
            self.compute(and, &["3", &from]),
            self.fold_unseen(),
            self.define_mask(&self.on_masks("S_MOV_B", &["0"])),
        ];
        let mut variables = [(bank, 1), (Bank::Vgpr, 1), (Bank::Sgpr, self.mask_dwords())]
            .map(|it| self.variable(it.0, it.1));
        variables
            .iter_mut()
            .zip(&starts)
            .for_each(|(variable, start)| self.assign(variable, start));
        self.jump(&[body], body);
        let [counter, carried, left] = variables.each_ref().map(|variable| variable.name.clone());
        self.scope.vectors.push(carried.clone());
        let value = self.region(depth);
        self.scope.vectors.pop();
        let value = self.compute("V_SUB_F32_e32", &[&value, &carried]);
        let next = if divergent {
            self.add("", -1, &counter)
        } else {
            self.compute("S_ADD_I32", &[&counter, "-1"])
        };
        let done = if divergent { self.leave_if_negative(&next, &left) } else { left };
        variables
            .iter_mut()
            .zip([&next, &value, &done])
            .for_each(|(variable, it)| self.assign(variable, it));
        match (divergent, self.form) {
            (true, Form::Ssa) => {
                self.writer.line(&format!("SI_LOOP {done}, %bb.{body}, {CLOBBERS}"))
            }
            (true, Form::Lowered) => {
                self.write_exec("S_ANDN2_B_term", &[self.exec(), &done]);
                self.writer.line(&format!("S_CBRANCH_EXECNZ %bb.{body}, implicit $exec"));
            }
            (false, _) => {
                self.writer.line(&self.writer.apply("S_CMP_GE_I32", &[&next, "0"]));
                self.writer.line(&format!("S_CBRANCH_SCC1 %bb.{body}, implicit $scc"));
            }
        }
        self.jump(&[body, end], end);
        for variable in variables {
            self.join(variable, body);
        }
        if divergent {
            self.restore_exec(&done);
        }
        value
    }

    /// The lanes that have left a loop, with those that leave it now.
    fn leave_if_negative(&mut self, counter: &str, left: &str) -> String {
        let leaving = self.define_mask(&self.writer.apply("V_CMP_GT_I32_e64", &["0", counter]));
        self.define_mask(&match self.form {
            Form::Ssa => format!("SI_IF_BREAK {leaving}, {left}, implicit-def $scc"),
            Form::Lowered => self.on_masks("S_OR_B", &[&leaving, left]),
        })
    }
}
