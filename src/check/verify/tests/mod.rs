//! Each test states a pair of functions and the verdict on it.

mod aliasing;
mod arithmetic;
mod control;
mod indexed;
mod memory;
mod waits;

use super::{Options, Verdict, check};
use crate::check::{Form, generate};
use crate::isa::Target;
use crate::mir::{Module, ReadOptions};

/// Every body starts with these inputs. Its lines are separated by `;`, and a vector
/// instruction's `implicit $exec` is written `E`.
const INPUTS: &str = "bb.0:; %x:vgpr_32 = COPY $vgpr0; %y:vgpr_32 = COPY $vgpr1
    %p:vreg_64 = COPY $vgpr2_vgpr3; %q:vreg_64 = COPY $vgpr4_vgpr5; %r:sgpr_128 = COPY $sgpr4_sgpr5_sgpr6_sgpr7
    %s:sgpr_32 = COPY $sgpr8; %t:sgpr_32 = COPY $sgpr9; %k:sgpr_64 = COPY $sgpr10_sgpr11";

struct Case<'a> {
    cpu: &'a str,
    /// The embedded IR module.
    ir: &'a str,
    inputs: &'a str,
    options: Options,
}

fn on(cpu: &str) -> Case<'_> {
    Case { cpu, ir: "", inputs: INPUTS, options: Options::default() }
}

impl Case<'_> {
    fn read(&self, body: &str) -> Module {
        let body = format!("{}\n{body}", self.inputs).replace(", E", ", implicit $exec");
        let lines = body.split([';', '\n']).map(str::trim).filter(|line| !line.is_empty());
        let indented =
            lines.map(|it| format!("{}{it}\n", if it.starts_with("bb.") { "" } else { "  " }));
        let ir: String = self.ir.lines().map(|line| format!("  {}\n", line.trim())).collect();
        let ir = if ir.is_empty() { ir } else { format!("--- |\n{ir}...\n") };
        let text = ir + &Module::wrap_body(&indented.collect::<String>());
        let options = ReadOptions { cpu: Some(self.cpu.to_owned()), ..ReadOptions::default() };
        Module::read(&text, &options).unwrap_or_else(|errors| panic!("{text}\n{errors:?}"))
    }

    fn verdict(&self, before: &str, after: &str) -> Verdict {
        check(&self.read(before).functions[0], &self.read(after).functions[0], &self.options)
    }

    #[track_caller]
    fn same(&self, before: &str, after: &str) {
        let verdict = self.verdict(before, after);
        assert!(
            matches!(verdict, Verdict::Same(it) if it.covered_blocks == it.blocks),
            "{after}\n{verdict:#?}"
        );
    }

    /// `words` are part of the message.
    #[track_caller]
    fn differ(&self, before: &str, after: &str, words: &str) {
        let verdict = self.verdict(before, after);
        assert!(
            matches!(&verdict, Verdict::Different(it) if it.message.contains(words)),
            "{after}\n{verdict:#?}"
        );
    }

    #[track_caller]
    fn undecided(&self, before: &str, after: &str, words: &str) {
        let verdict = self.verdict(before, after);
        assert!(
            matches!(&verdict, Verdict::Undecided(it) if it.message.contains(words)),
            "{after}\n{verdict:#?}"
        );
    }
}

/// The body with one piece of text replaced, which must be there.
#[track_caller]
fn with(body: &str, old: &str, new: &str) -> String {
    assert!(body.contains(old), "no `{old}` in {body}");
    body.replacen(old, new, 1)
}

fn generated(seed: u64, cpu: &str, form: Form) -> String {
    generate(seed, &Target::new(cpu, "").unwrap(), form)
}

fn verdict_on_files(before: &str, after: &str) -> Verdict {
    let [before, after] =
        [before, after].map(|text| Module::read(text, &ReadOptions::default()).unwrap());
    check(&before.functions[0], &after.functions[0], &Options::default())
}

#[test]
fn a_generated_function_is_run_in_full_and_its_stores_matter() {
    let mut dropped = 0;
    for (seed, cpu) in (0..).zip(["gfx700", "gfx900", "gfx942", "gfx1030", "gfx1100", "gfx1201"]) {
        for form in [Form::Ssa, Form::Lowered] {
            let text = generated(seed, cpu, form);
            assert_eq!(text, generated(seed, cpu, form));
            let verdict = verdict_on_files(&text, &text);
            assert!(
                matches!(verdict, Verdict::Same(it) if it.covered_blocks == it.blocks),
                "{text}\n{verdict:?}"
            );
            if let Some(store) = text.lines().rfind(|line| line.contains("store (")) {
                let (above, below) = text.rsplit_once(store).unwrap();
                let verdict = verdict_on_files(&text, &format!("{above}{below}"));
                assert!(matches!(verdict, Verdict::Different(_)), "{text}\n{verdict:?}");
                dropped += 1;
            }
        }
    }
    assert!(dropped >= 8, "only {dropped} functions had a store");
}

#[test]
fn functions_for_other_wave_sizes_are_not_compared() {
    let verdict =
        verdict_on_files(&generated(0, "gfx900", Form::Ssa), &generated(0, "gfx1030", Form::Ssa));
    assert!(
        matches!(verdict, Verdict::Undecided(it) if it.message.contains("gfx1030 with 32 lanes"))
    );
}
