//! The rows of a relation among the instructions that a path has.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;
use wavelog_grammar::Span;
use wavelog_grammar::rules::{
    Atom, Expr, LiteralKind, Program, RelationId, RelationKind, Type, flatten,
};

use super::decide::{Solution, Solutions, merged, unbound};
use super::{Cpus, Domain, Frame, Guards, Halt, Path, Split, Stop, expression};
use crate::check::prove::symbols::Thing;
use crate::isa::meaning::Bits;
use crate::isa::{Flag, Opcode};

/// A relation that holds for more opcodes at once is no table, as its rules say it in fewer steps.
const MOST_OPCODES: usize = 1024;

/// A column that has so few values in so many rows is worth a case for each.
const FEW_VALUES: usize = 3;
const MANY_ROWS: usize = 8;

/// A row that depends on nothing but the CPU and on which opcodes the function has.
pub struct Row {
    pub things: SmallVec<[Thing; 6]>,
    pub cpus: Cpus,
    /// The instructions that must exist for it.
    needs: Vec<Domain>,
}

pub struct Table {
    rows: Vec<Row>,
    /// The numbers of the rows that have a thing in a column. Some tables have a row for each opcode.
    index: FxHashMap<(usize, Thing), Vec<usize>>,
}

impl Table {
    fn new(rows: Vec<Row>) -> Table {
        let mut index: FxHashMap<_, Vec<usize>> = FxHashMap::default();
        for (number, row) in rows.iter().enumerate() {
            for cell in row.things.iter().copied().enumerate() {
                index.entry(cell).or_default().push(number);
            }
        }
        Table { rows, index }
    }
}

/// The opcodes that each column of a relation may have; `None` if it has too many derivations.
pub type Survey = Option<Rc<[Domain]>>;

pub struct Relations {
    pub constants: Vec<Option<Thing>>,
    /// Whether a relation is recursive, or rests on a recursion or an aggregate.
    pub is_global: Vec<bool>,
    tables: Vec<OnceCell<Option<Table>>>,
    pub surveys: RefCell<FxHashMap<(RelationId, Vec<Domain>), Survey>>,
}

impl Relations {
    pub fn new(program: &Program) -> Relations {
        let mut is_global = vec![false; program.relations.len()];
        for component in &program.components {
            let mut global = component.recursive;
            for rule in component
                .relations
                .iter()
                .flat_map(|&it| &program[it].rules)
                .map(|&it| &program[it])
            {
                global |= flatten(&rule.body)
                    .iter()
                    .any(|it| matches!(it.kind, LiteralKind::Aggregate(_)));
                rule.each_atom(&mut |atom, _, _| global |= is_global[atom.relation.index()]);
            }
            component.relations.iter().for_each(|it| is_global[it.index()] = global);
        }
        Relations {
            constants: program.constants.iter().map(expression::constant).collect(),
            is_global,
            tables: program.relations.iter().map(|_| OnceCell::new()).collect(),
            surveys: RefCell::default(),
        }
    }
}

impl<'t> Guards<'t> {
    pub fn is_global(&self, relation: RelationId) -> bool {
        self.relations.is_global[relation.index()] && self.table(relation).is_none()
    }

    /// All rows of a relation that says nothing about particular instructions.
    pub(super) fn table(&self, id: RelationId) -> Option<&Table> {
        let relation = &self.program[id];
        let is_plain =
            |ty| matches!(ty, Type::Int | Type::Symbol | Type::Opcode) || relation.rules.is_empty();
        let tabulate = || {
            let is_closed =
                relation.kind != RelationKind::Input && !self.program[relation.component].recursive;
            (is_closed && relation.columns.iter().all(|it| is_plain(it.ty)))
                .then(|| self.tabulate(id))?
        };
        self.relations.tables[id.index()].get_or_init(tabulate).as_ref()
    }

    fn tabulate(&self, id: RelationId) -> Option<Table> {
        let mut rows = IndexMap::<_, Cpus, FxBuildHasher>::default();
        let given = vec![None; self.program[id].columns.len()];
        let start = Path { is_for_table: true, ..Path::default() };
        let derived = self.derive(id, &given, start, &mut |path, things| {
            let mut variants = vec![path];
            for thing in things {
                if let Thing::OpcodeOf(inst) = *thing {
                    let count = |it: &Path| self.domains.opcodes(it.domain(inst)).len();
                    if variants.iter().map(count).sum::<usize>() > MOST_OPCODES {
                        return Err(Halt::Done);
                    }
                    let each = |path: Path| {
                        let opcodes = self.domains.opcodes(path.domain(inst)).to_vec();
                        opcodes.into_iter().filter_map(move |it| {
                            let mut path = path.clone();
                            self.narrow(&mut path, inst, Domain::One(it)).then_some(path)
                        })
                    };
                    variants = variants.into_iter().flat_map(each).collect();
                }
            }
            for path in variants {
                let plain = |&thing: &Thing| match thing {
                    Thing::OpcodeOf(_) => self.opcode(&path, thing).ok().map(Thing::Opcode),
                    Thing::Word(term) => self.terms.get(term).value().map(|_| thing),
                    Thing::Opcode(_) | Thing::Register(_) => Some(thing),
                    _ => None,
                };
                let things: Option<SmallVec<[Thing; 6]>> = things.iter().map(plain).collect();
                let things = things.filter(|_| path.conditions.is_empty()).ok_or(Halt::Done)?;
                let needs = Vec::from_iter(path.insts.iter().map(|it| it.1));
                *rows.entry((things, needs)).or_default() |= path.cpus();
            }
            Ok(())
        });
        let rows = rows.into_iter().map(|((things, needs), cpus)| Row { things, cpus, needs });
        derived.ok().map(|()| Table::new(rows.collect()))
    }

    /// Each argument, unless it is for the atom to bind. `None` if one is undefined.
    pub(super) fn given(
        &self,
        atom: &'t Atom,
        path: &Path,
        frame: &mut Frame<'t>,
    ) -> Result<Option<SmallVec<[Option<Thing>; 6]>>, Stop> {
        let mut given = SmallVec::new();
        for argument in &atom.arguments {
            if unbound(argument, frame).is_some() || matches!(argument, Expr::Wildcard) {
                given.push(None);
            } else if let Some((thing, _)) = self.eval(argument, path, frame)? {
                given.push(Some(thing));
            } else {
                return Ok(None);
            }
        }
        Ok(Some(given))
    }

    /// The rows of a table that a quick look does not rule out.
    pub(super) fn candidates<'r>(
        &self,
        table: &'r Table,
        given: &[Option<Thing>],
        path: &Path,
    ) -> Vec<&'r Row> {
        // For each column, the one thing that it must be, or the opcodes that it may be.
        let (mut fixed, mut open) = (SmallVec::<[_; 6]>::new(), SmallVec::<[_; 1]>::new());
        for (column, thing) in given.iter().enumerate() {
            match *thing {
                Some(Thing::OpcodeOf(inst)) => match path.domain(inst) {
                    Domain::One(opcode) => fixed.push((column, Thing::Opcode(opcode))),
                    domain => open.push((column, domain)),
                },
                Some(Thing::Word(term)) if self.terms.get(term).value().is_none() => {}
                Some(thing @ (Thing::Word(_) | Thing::Opcode(_))) => fixed.push((column, thing)),
                _ => {}
            }
        }
        let cpus = path.cpus();
        let fits = |row: &&Row| {
            fixed.iter().all(|&(column, thing)| row.things[column] == thing)
                && row.cpus & cpus != 0
                && open.iter().all(|&(column, domain)| {
                    matches!(row.things[column], Thing::Opcode(it) if self.domains.contains(domain, it))
                })
        };
        let numbers = fixed.iter().map(|cell| table.index.get(cell).map_or(&[][..], Vec::as_slice));
        match numbers.min_by_key(|it| it.len()) {
            Some(numbers) => numbers.iter().map(|&it| &table.rows[it]).filter(fits).collect(),
            None => table.rows.iter().filter(fits).collect(),
        }
    }

    pub(super) fn rows(
        &self,
        atom: &'t Atom,
        span: Span,
        path: &Path,
        frame: &mut Frame<'t>,
    ) -> Result<Solutions<'t>, Stop> {
        let Some(given) = self.given(atom, path, frame)? else { return Ok(Solutions::new()) };
        let (relation, yes) = (&self.program[atom.relation], self.terms.truth(true));
        if let Some(rows) = self.table(atom.relation) {
            return self.table_rows(
                atom,
                &self.candidates(rows, &given, path),
                &given,
                path,
                frame,
            );
        }
        let row: SmallVec<[Thing; 6]> = match (relation.name.as_str(), &given[..]) {
            ("instruction", &[Some(inst), _]) if relation.kind == RelationKind::Input => {
                [inst, Thing::OpcodeOf(self.inst(path, inst)?)][..].into()
            }
            ("effect", &[Some(inst)]) if relation.kind == RelationKind::Input => {
                let flags = [Flag::MayLoad, Flag::MayStore, Flag::Call, Flag::SideEffects];
                let is_effect = |it: Opcode| flags.iter().any(|&flag| it.info().has(flag));
                return Ok(self.when(self.terms.truth(self.test_opcode(
                    path,
                    inst,
                    ("effect", [0; 2]),
                    &is_effect,
                )?)));
            }
            _ if relation.kind == RelationKind::Input || self.is_global(atom.relation) => {
                if atom.arguments.iter().any(|it| unbound(it, frame).is_some()) {
                    return Err(Stop::Open);
                }
                return Ok(self.when(self.promise(atom.relation, span, &given)));
            }
            _ => return self.derived_rows(atom, &given, path, frame),
        };
        Ok(self.unify(&atom.arguments, &row, yes, path, frame)?.into_iter().collect())
    }

    /// Whether a relation that is not looked into has such a row.
    pub(super) fn promise(
        &self,
        relation: RelationId,
        span: Span,
        given: &[Option<Thing>],
    ) -> Bits<'t> {
        self.note_unread(span);
        let things: SmallVec<[Thing; 6]> =
            given.iter().map(|it| it.unwrap_or(Thing::Any)).collect();
        self.symbols.holds(&self.program[relation].name, &things)
    }

    pub(super) fn table_rows(
        &self,
        atom: &'t Atom,
        rows: &[&Row],
        given: &[Option<Thing>],
        path: &Path,
        frame: &mut Frame<'t>,
    ) -> Result<Solutions<'t>, Stop> {
        if let Some(row) = rows.iter().find(|row| path.cpus() & !row.cpus != 0) {
            return Err(Stop::Split(Split::Cpus(vec![row.cpus, !row.cpus])));
        }
        let mut solutions = Solutions::new();
        for row in rows {
            let is_met = |need: &Domain| {
                matches!(need, Domain::One(_)) && path.insts.iter().any(|it| it.1 == *need)
            };
            let exists = match row.needs.iter().all(is_met) {
                true => self.terms.truth(true),
                false => self.symbols.holds(&self.program[atom.relation].name, &row.things),
            };
            solutions.extend(self.unify(&atom.arguments, &row.things, exists, path, frame)?);
        }
        // Where unknown numbers choose one row, what that row binds is a term, and not a case.
        let key = |row: &Row| {
            Vec::from_iter(row.things.iter().zip(given).filter(|it| it.1.is_some()).map(|it| *it.0))
        };
        let binds_numbers = |it: &Solution| {
            it.binds.iter().all(|(var, _)| frame.variables[var.index()].ty == Type::Int)
                && !it.condition.is_true()
        };
        if solutions.len() > 1
            && solutions.iter().all(binds_numbers)
            && FxHashSet::from_iter(rows.iter().map(|it| key(it))).len() == rows.len()
        {
            return self.as_terms(solutions, path);
        }
        Ok(merged(solutions))
    }

    /// Joins solutions that exclude each other. Those that differ in a column of few values, such as
    /// the size of a format's components, stay apart: addresses are then linear.
    fn as_terms(&self, solutions: Solutions<'t>, path: &Path) -> Result<Solutions<'t>, Stop> {
        let is_case = |&column: &usize| {
            let values = FxHashSet::from_iter(solutions.iter().map(|it| it.binds[column].1));
            values.len() <= FEW_VALUES && solutions.len() >= MANY_ROWS
        };
        let columns = Vec::from_iter((0..solutions[0].binds.len()).filter(is_case));
        let mut groups = IndexMap::<_, Solution, FxBuildHasher>::default();
        for other in solutions {
            let key = Vec::from_iter(columns.iter().map(|&it| other.binds[it].1));
            let Some(one) = groups.get_mut(&key) else {
                groups.insert(key, other);
                continue;
            };
            for (bound, (_, thing)) in one.binds.iter_mut().zip(other.binds) {
                let (new, old) = (self.word(path, thing)?, self.word(path, bound.1)?);
                bound.1 = Thing::Word(other.condition.select(new, old).term);
            }
            one.condition = one.condition | other.condition;
        }
        // Saying so lets a path that has taken one refuse the others at a glance.
        let all = Vec::from_iter(groups.values().map(|it| it.condition));
        let exclusive = |(at, mut one): (usize, Solution<'t>)| {
            let others = all.iter().enumerate().filter(|it| it.0 != at);
            one.condition = one.condition & self.terms.all(others.map(|it| !*it.1));
            one
        };
        Ok(groups.into_values().enumerate().map(exclusive).collect())
    }

    fn derived_rows(
        &self,
        atom: &'t Atom,
        given: &[Option<Thing>],
        path: &Path,
        frame: &mut Frame<'t>,
    ) -> Result<Solutions<'t>, Stop> {
        let (relation, mut solutions) = (&self.program[atom.relation], Solutions::new());
        let rules = relation.rules.iter().map(|&it| &self.program[it]);
        let rules = rules.map(|it| (&it.variables[..], &it.head.arguments[..], &it.body[..]));
        let rows = relation.cells.chunks(given.len().max(1)).map(|row| (&[][..], row, &[][..]));
        for (variables, head, body) in rules.chain(rows) {
            let Some(mut inner) = self.enter(variables, head, given) else { continue };
            self.each(
                body,
                path,
                &mut inner,
                self.terms.truth(true),
                false,
                &mut |inner, holds| {
                    if let Some((row, defined)) = self.eval_all(head, path, inner)? {
                        solutions.extend(self.unify(
                            &atom.arguments,
                            &row,
                            holds & defined,
                            path,
                            frame,
                        )?);
                    }
                    Ok(())
                },
            )?;
        }
        Ok(merged(solutions))
    }

    /// A rule's variables, with those bound that its head has for the given arguments. `None` if its
    /// head has another symbol or number there.
    pub(super) fn enter(
        &self,
        variables: &'t [wavelog_grammar::rules::Variable],
        head: &[Expr],
        given: &[Option<Thing>],
    ) -> Option<Frame<'t>> {
        let mut frame = Frame::new(variables);
        for (cell, thing) in head.iter().zip(given) {
            match (cell, *thing) {
                (Expr::Var(var), Some(thing)) => _ = frame.things[var.index()].get_or_insert(thing),
                (Expr::Symbol(symbol), Some(Thing::Word(term))) => {
                    self.terms
                        .get(term)
                        .value()
                        .is_none_or(|it| it == u64::from(symbol.0))
                        .then_some(())?;
                }
                _ => {}
            }
        }
        Some(frame)
    }

    pub(super) fn known_facts(
        &self,
        atom: &'t Atom,
        path: &Path,
        frame: &mut Frame<'t>,
    ) -> Result<Solutions<'t>, Stop> {
        let Some(given) = self.given(atom, path, frame)? else { return Ok(Solutions::new()) };
        let is_other = |(given, own): (&Option<Thing>, &Thing)| matches!(given, Some(it @ Thing::Inst(_)) if it != own);
        let mut solutions = Solutions::new();
        for fact in path
            .facts
            .iter()
            .filter(|it| it.0 == atom.relation && !given.iter().zip(&it.1).any(is_other))
        {
            solutions.extend(self.unify(
                &atom.arguments,
                &fact.1,
                self.terms.truth(true),
                path,
                frame,
            )?);
        }
        Ok(merged(solutions))
    }
}
