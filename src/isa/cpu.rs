//! A CPU with its features.

use super::opcode::OperandClass;
use super::table::{Table, fields, list, number};
use super::{Bank, Flag, Opcode, RegClass};
use std::fmt;

#[derive(Clone)]
pub struct Target {
    /// The row of `cpus.txt`, and the column of `support.txt`.
    index: usize,
    features: Vec<bool>,
    /// Whether the features say `-xnack`, as opposed to leaving it open.
    xnack_off: bool,
    pub(super) mode: &'static Mode,
}

struct Cpu {
    name: &'static str,
    generation: u32,
    wave32: Option<usize>,
    wave64: usize,
    features: Vec<usize>,
}

/// What depends on the CPU and the wave size.
pub(super) struct Mode {
    pub vgpr_file: u32,
    pub vgpr_granule: u32,
    pub addressable_vgprs: u32,
    pub addressable_lds: u32,
    /// For one wave, two waves and so on: the most SGPRs with which llc reports that occupancy.
    pub sgpr_steps: Vec<u32>,
    /// Likewise, the SGPRs that the allocator may use before and after the addressing limit.
    pub sgpr_budgets: Vec<[u32; 2]>,
    operand_classes: Vec<Option<RegClass>>,
    /// By bank, then by width.
    value_classes: [Vec<Option<RegClass>>; 4],
}

static CPUS: Table<Cpu> = Table::new(include_str!("tables/cpus.txt"), |row| {
    let [_, name, generation, wave32, wave64, features] = fields(row, ' ');
    let (generation, wave32, wave64) = (number(generation), wave32.parse().ok(), number(wave64));
    Cpu { name, generation, wave32, wave64, features: list(features).map(number).collect() }
});

static MODES: Table<Mode> = Table::new(include_str!("tables/modes.txt"), |row| {
    let [file, granule, vgprs, lds, steps, budgets, operands, values @ ..] = fields::<11>(row, ' ');
    let classes = |text| list(text).map(|class| class.parse().ok().map(RegClass)).collect();
    Mode {
        vgpr_file: number(file),
        vgpr_granule: number(granule),
        addressable_vgprs: number(vgprs),
        addressable_lds: number(lds),
        sgpr_steps: list(steps).map(number).collect(),
        sgpr_budgets: list(budgets).map(|pair| fields(pair, ':').map(number)).collect(),
        operand_classes: classes(operands),
        value_classes: values.map(classes),
    }
});

/// The features that each feature implies.
static FEATURES: Table<Vec<usize>> = Table::new(include_str!("tables/features.txt"), |row| {
    list(fields::<2>(row, ' ')[1]).map(number).collect()
});

static SUPPORT: Table<&[u8]> = Table::new(include_str!("tables/support.txt"), str::as_bytes);

fn feature_index(name: &str) -> Option<usize> {
    static NAMES: std::sync::LazyLock<Vec<&str>> =
        std::sync::LazyLock::new(|| FEATURES.names().collect());
    NAMES.binary_search(&name).ok()
}

/// Turning a feature on turns on what it implies; turning it off turns off what implies it.
fn switch(features: &mut [bool], feature: usize, on: bool) {
    let mut pending = vec![feature];
    while let Some(feature) = pending.pop() {
        if std::mem::replace(&mut features[feature], on) == on {
            continue;
        }
        if on {
            pending.extend(FEATURES.get(feature));
        } else {
            pending.extend((0..features.len()).filter(|&it| FEATURES.get(it).contains(&feature)));
        }
    }
}

fn unknown_cpu(name: &str) -> String {
    let distance = |known: &&str| strsim::damerau_levenshtein(known, &name.to_lowercase());
    match CPUS
        .names()
        .min_by_key(|known| (distance(known), !known.starts_with(name)))
        .filter(|known| distance(known) <= 3)
    {
        Some(near) => format!("unknown CPU `{name}`; did you mean `{near}`?"),
        None => format!("unknown CPU `{name}`; name an AMDGPU from gfx600 to gfx1251"),
    }
}

impl Target {
    /// `cpu` may be a target ID (`gfx90a:xnack+`). `features` is spelled as in the attribute
    /// `target-features`; like llc, this ignores features that it does not know.
    pub fn new(cpu: &str, features: &str) -> Result<Target, String> {
        let mut id = cpu.split(':');
        let name = id.next().unwrap_or(cpu);
        let index = CPUS.names().position(|it| it == name).ok_or_else(|| unknown_cpu(name))?;
        let mut switches: Vec<(&str, bool)> = Vec::new();
        for feature in features.split(',').map(str::trim) {
            switches.push((feature.trim_start_matches(['+', '-']), !feature.starts_with('-')));
        }
        for setting in id {
            match setting.strip_suffix(['+', '-']) {
                Some(it @ ("xnack" | "sramecc")) => switches.push((it, setting.ends_with('+'))),
                _ => return Err(format!("`{setting}` in `{cpu}` is not xnack± or sramecc±")),
            }
        }

        let row = CPUS.get(index);
        let mut features = vec![false; FEATURES.len()];
        row.features.iter().for_each(|&feature| features[feature] = true);
        let last = |name| switches.iter().rev().find(|it| it.0 == name).map(|it| it.1);
        let wave32 = last("wavefrontsize64") != Some(true) && row.wave32.is_some();
        let xnack_off = last("xnack") == Some(false);
        switches.extend([("wavefrontsize32", wave32), ("wavefrontsize64", !wave32)]);
        for (name, on) in switches {
            match feature_index(name) {
                Some(at) if name.starts_with("wavefrontsize") => features[at] = on,
                Some(at) => switch(&mut features, at, on),
                None => {}
            }
        }
        let mode = MODES.get(row.wave32.filter(|_| wave32).unwrap_or(row.wave64));
        Ok(Target { index, features, xnack_off, mode })
    }

    /// The features with which code that was made for one CPU means the same on another: what the
    /// author chose, and the wave size. A front end also lists the CPU's own features, and those go.
    pub fn carry_features(from: &str, features: &str, to: &str) -> Result<String, String> {
        let (old, old_plain) = (Target::new(from, features)?, Target::new(from, "")?);
        let new = Target::new(to, "")?;
        let is_hardware = |name| {
            let has = |at| (0..CPUS.len()).any(|cpu| CPUS.get(cpu).features.contains(&at));
            name != "cumode" && feature_index(name).is_some_and(has)
        };
        let mut kept = Vec::new();
        for feature in features.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            let name = feature.trim_start_matches(['+', '-']);
            let is_on = !feature.starts_with('-');
            if name.starts_with("wavefrontsize") || is_on && old_plain.has_feature(name) {
                continue;
            }
            let is_foreign = !new.has_feature(name) && new.generation() != old.generation();
            if is_on && is_foreign && is_hardware(name) {
                return Err(format!("this code asks for `{feature}`, which {} lacks", new.cpu()));
            }
            kept.push(feature);
        }
        let size = old.wave_size();
        if size != new.wave_size() {
            if size == 32 || new.has_feature("gfx1250-insts") {
                return Err(format!("this code is for wave{size}, which {} lacks", new.cpu()));
            }
            kept.push("+wavefrontsize64");
        }
        Ok(kept.join(","))
    }

    /// Every real CPU, with each wave size that it has.
    pub fn all() -> impl Iterator<Item = Target> {
        let names = CPUS.names().filter(|it| it.starts_with("gfx") && !it.ends_with("generic"));
        names.filter_map(|name| Target::new(name, "").ok()).flat_map(|usual| {
            let has_both = usual.wave_size() == 32 && !usual.has_feature("gfx1250-insts");
            let wide = has_both.then(|| Target::new(usual.cpu(), "+wavefrontsize64").ok());
            std::iter::once(usual).chain(wide.flatten())
        })
    }

    /// The CPU's `gfx` name, whatever alias it was given by, without the settings of a target ID.
    pub fn cpu(&self) -> &str {
        CPUS.get(self.index).name
    }

    /// From 6 to 12.
    pub fn generation(&self) -> u32 {
        CPUS.get(self.index).generation
    }

    pub fn wave_size(&self) -> u32 {
        if self.has_feature("wavefrontsize32") { 32 } else { 64 }
    }

    /// Asks by LLVM's name for the feature. Implied features count.
    pub fn has_feature(&self, name: &str) -> bool {
        feature_index(name).is_some_and(|at| self.features[at])
    }

    pub fn cpu_names() -> impl Iterator<Item = &'static str> {
        CPUS.names()
    }

    pub fn feature_names() -> impl Iterator<Item = &'static str> {
        FEATURES.names()
    }

    /// The LDS that one work group can have, in bytes.
    pub fn addressable_lds(&self) -> u32 {
        self.mode.addressable_lds
    }

    /// Whether the code must survive the replay of a faulting memory instruction.
    pub fn xnack_possible(&self) -> bool {
        self.has_feature("xnack-support") && !self.xnack_off
    }

    /// Whether LLVM's assembler knows the opcode on this CPU, or it needs no encoding.
    pub fn supports(&self, opcode: Opcode) -> bool {
        let info = opcode.info();
        let encodings = [(Flag::Sdwa, "sdwa"), (Flag::Dpp, "dpp")];
        SUPPORT.get(opcode.support as usize)[self.index] == b'1'
            && encodings.iter().all(|&(flag, feature)| !info.has(flag) || self.has_feature(feature))
            && info.needs.iter().all(|feature| self.has_feature(feature))
    }

    /// The class that an explicit operand's register must be in.
    pub fn operand_class(&self, opcode: Opcode, index: usize) -> Option<RegClass> {
        match opcode.info().operands.get(index)?.class {
            OperandClass::None => None,
            OperandClass::Fixed(class) => Some(RegClass(class)),
            OperandClass::ByMode(key) => self.mode.operand_classes[key as usize],
        }
    }

    /// The class that llc gives a value of that width.
    pub fn class_for(&self, bank: Bank, dwords: u32) -> Option<RegClass> {
        *self.mode.value_classes.get(bank as usize)?.get(dwords.checked_sub(1)? as usize)?
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} (wave{})", self.cpu(), self.wave_size())
    }
}
