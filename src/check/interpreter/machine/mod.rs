//! Runs a [`Program`] as one wave.
//!
//! Invariants:
//! - A run is a pure function of the program and the [`World`], and stops when its fuel is spent.
//! - Every operation has a value, defined or not. Being undefined only excuses a difference.
//! - A vector operation touches the active lanes alone; a scalar one ignores exec.

mod access;
mod compute;
mod evaluate;
mod memory;
mod moves;
mod registers;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use self::evaluate::Scratch;
use self::memory::Memory;
pub use self::memory::{InitialMemory, Stored, Stores};
pub use self::registers::GARBAGE;
use self::registers::{Files, Registers};
use super::lanes;
use super::program::{Action, EXEC, Effect, Place, Program, Reach, Source};
use super::state::State;
use super::steering::Steering;
use super::trace::{Event, Observed, Trace, Visit};

/// What the two runs of a comparison share.
pub struct World<'a> {
    pub initial: InitialMemory<'a>,
    pub steering: Steering,
    /// For operations of the first function, the lanes in which they break an alias fact.
    pub overlapping: FxHashMap<usize, u64>,
    /// Whether scalar loads look at what the lanes have stored, which is slow.
    pub scalars_see_stores: bool,
    /// Whether each event of the first function made stores visible. Lowering loses the fences that say so.
    pub synchronised: Vec<bool>,
}

/// Memory for one program's runs, kept from one to the next.
pub struct Storage {
    files: Files,
    scratch: Scratch,
}

impl Storage {
    pub fn new(program: &Program) -> Storage {
        Storage { files: Files::new(program), scratch: Scratch::new(program.terms) }
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// The first function's run makes the choices; the second one's follows them.
    pub leads: bool,
    /// From this step on, loops are left as soon as they can be.
    pub hurry: u64,
    pub fuel: u64,
}

struct Machine<'a, 'w> {
    program: &'a Program<'a>,
    world: &'a mut World<'w>,
    state: &'w State,
    limits: Limits,
    registers: Registers<'a>,
    memory: Memory,
    trace: Trace,
    /// The operation being run.
    op: usize,
    /// Whether a vector operation of this block found every lane off.
    idled: bool,
    /// Lanes that wait for their turn at a block.
    waiting: BTreeMap<(bool, usize), u64>,
    scratch: &'a mut Scratch,
}

enum Flow {
    Next,
    Jump(usize),
    End,
}

pub fn run(program: &Program, storage: &mut Storage, world: &mut World, limits: Limits) -> Trace {
    let state = world.initial.state;
    let mut machine = Machine {
        program,
        world,
        state,
        limits,
        registers: Registers::new(&mut storage.files, state, program.wave_size),
        memory: Memory::default(),
        trace: Trace::default(),
        op: 0,
        idled: false,
        waiting: BTreeMap::new(),
        scratch: &mut storage.scratch,
    };
    machine.registers.shares_halves = program.semantics.is_lowering && limits.leads;
    let mut next = (!program.blocks.is_empty()).then_some(0);
    while let Some(block) =
        next.filter(|_| machine.trace.steps <= limits.fuel && !machine.world.steering.is_stuck())
    {
        let successor = machine.block(block);
        next = machine.take_turns(successor);
    }
    Trace { finished: next.is_none(), registers: machine.registers.inputs, ..machine.trace }
}

impl Machine<'_, '_> {
    fn block(&mut self, block: usize) -> Option<usize> {
        let code = &self.program.blocks[block];
        let (mut next, step) = (code.next, self.trace.steps);
        self.idled = false;
        self.trace.steps += 1;
        for op in code.ops.clone() {
            self.op = op;
            self.trace.steps += 1;
            match self.step(&self.program.ops[op].action) {
                Flow::Next => continue,
                Flow::Jump(target) => next = Some(target),
                Flow::End => next = None,
            }
            break;
        }
        self.trace.visits.push(Visit { block, step, complete: !self.idled });
        next
    }

    /// Where lanes wait, the first of their blocks in the layout goes next, and exits go last.
    fn take_turns(&mut self, successor: Option<usize>) -> Option<usize> {
        if self.waiting.is_empty() {
            return successor;
        }
        if let Some(block) = successor {
            let lanes = self.exec();
            self.wait(block, lanes);
        }
        let ((_, block), lanes) = self.waiting.pop_first()?;
        self.set_exec(lanes);
        Some(block)
    }

    fn wait(&mut self, block: usize, lanes: u64) {
        if lanes != 0 {
            let exits = self.program.blocks[block].successors.is_empty();
            *self.waiting.entry((exits, block)).or_default() |= lanes;
        }
    }

    fn step(&mut self, action: &Action) -> Flow {
        match *action {
            Action::Move { to, from, all_lanes } => self.copy(to, from, all_lanes),
            Action::Compute(ref compute) => self.compute(compute),
            Action::ReadLane { to, from, lane } => self.read_lane(to, from, lane),
            Action::WriteLane { to, from, lane } => self.write_lane(to, from, lane),
            Action::Permute(ref permute) => self.permute(permute),
            Action::Indexed(ref indexed) => self.indexed(indexed),
            Action::Opaque(ref opaque) => self.opaque(opaque, 0),
            Action::Access(ref access) => self.access(access),
            Action::Effect(ref effect) => return self.effect(effect),
            Action::Issue { .. } | Action::Wait(_) => {
                self.trace.counted.push((self.op, self.trace.touches.len()));
            }
            Action::Branch { test, if_zero, target, site } => {
                let (value, undefined) = self.registers.scalar(test);
                self.trace.is_undefined |= undefined != 0 && value & !undefined == 0;
                let mut taken = (value == 0) == if_zero;
                if let Some(site) = site {
                    let (step, hurry) = (self.trace.steps, self.in_a_hurry());
                    taken = self.world.steering.branch(site, taken, step, hurry);
                }
                if taken {
                    return Flow::Jump(target);
                }
            }
            Action::Split { stay, target } => {
                let (exec, (stay, undefined)) = (self.exec(), self.registers.scalar(stay));
                self.trace.is_undefined |= undefined & exec != 0;
                self.wait(target, exec & !stay);
                self.set_exec(exec & stay);
                if exec & stay == 0 && exec != 0 {
                    return Flow::End;
                }
            }
        }
        Flow::Next
    }

    fn in_a_hurry(&self) -> bool {
        self.trace.steps > self.limits.hurry
    }

    fn exec(&mut self) -> u64 {
        let (exec, undefined) = self.registers.exec();
        self.trace.is_undefined |= undefined != 0;
        exec
    }

    fn set_exec(&mut self, lanes: u64) {
        self.registers.set_scalar(Place::scalar(EXEC, 2), lanes, 0);
    }

    /// The lanes that an operation runs in. A scalar one runs in lane 0.
    fn active(&mut self, vector: bool) -> u64 {
        let active = if vector { self.exec() } else { 1 };
        self.idled |= active == 0;
        active
    }

    fn effect(&mut self, effect: &Effect) -> Flow {
        let operation = &effect.operation;
        let vector = operation.reach != Reach::Scalar;
        let active = self.active(vector);
        if active == 0 && !effect.shows_exec && !effect.ends {
            return Flow::Next;
        }
        let mut values = Vec::new();
        for (input, &source) in operation.inputs.iter().enumerate() {
            self.show(input, source, active, &mut values);
        }
        let exec = (effect.shows_exec || vector && !effect.ends).then(|| self.exec());
        self.record(operation.key, exec, values);
        let led =
            self.world.synchronised.get(self.trace.events.len() - 1).filter(|_| !self.limits.leads);
        let synchronises = led.copied().unwrap_or(effect.synchronises);
        if let Some(event) = self.trace.events.last_mut().filter(|_| synchronises) {
            event.stores = self.memory.publish(effect.shows_private);
        }
        self.opaque(operation, self.trace.events.len() as u64);
        if effect.ends { Flow::End } else { Flow::Next }
    }

    fn show(&mut self, input: usize, source: Source, active: u64, values: &mut Vec<Observed>) {
        let vector = source.is_vector();
        for dword in (0..source.dwords()).map(|at| source.dword(at)) {
            for lane in lanes::each(if vector { active } else { 1 }) {
                let (value, undefined) = self.registers.lane(dword, lane);
                let (value, undefined, lane) =
                    (value as u32, undefined != 0, vector.then_some(lane as u8));
                values.push(Observed { value, undefined, input: input as u16, lane });
            }
        }
    }

    fn record(&mut self, key: u64, exec: Option<u64>, values: Vec<Observed>) {
        let (op, epoch, is_undefined) = (self.op, self.memory.epoch, self.trace.is_undefined);
        self.trace.events.push(Event {
            op,
            key,
            exec,
            values,
            stores: Vec::new(),
            epoch,
            is_undefined,
        });
    }
}
