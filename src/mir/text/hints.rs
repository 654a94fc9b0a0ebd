//! Suggestions to llc's register allocator, in the `registers:` list.

use crate::isa::PhysReg;
use crate::mir::function::VRegName;
use crate::mir::{Function, VReg};

const KEY: &str = "preferred-register: '";

impl Function {
    /// Sets `preferred-register`. The text shows that only if its list is written as llc writes it.
    pub fn prefer(&mut self, hints: &[(VReg, PhysReg)]) {
        for &(reg, hint) in hints {
            self.vregs[reg.index()].hint = Some(hint);
        }
        let source = self.text.source.clone();
        let line_end =
            |at: usize| source[at..].find(['\r', '\n']).map_or(source.len(), |end| at + end);
        let value = |data: &crate::mir::VRegData| {
            let class = data.declaration?.end as usize;
            let start = class + source[class..line_end(class)].find(KEY)? + KEY.len();
            Some((start, start + source[start..line_end(start)].find('\'')?))
        };
        let Some((last, _)) = self.vregs.iter().filter_map(value).max() else { return };
        let line_start = format!("{}{}", self.newline(), self.indentation_at(last));
        let mut added = String::new();
        for &(reg, hint) in hints {
            let (data, hint) = (&self.vregs[reg.index()], format!("${}", hint.name()));
            match (value(data), &data.name) {
                (Some(span), _) => _ = self.text.replacements.insert(span, hint),
                (None, VRegName::Number(id)) if data.declaration.is_none() => {
                    let class = data.class.name();
                    added += &format!("{line_start}- {{ id: {id}, class: {class}, {KEY}{hint}' }}");
                }
                _ => {}
            }
        }
        // A long entry goes on in the next line.
        let end = source[last..].find('}').map_or(last, |brace| line_end(last + brace));
        self.text.replacements.insert((end, end), added);
    }
}

#[cfg(test)]
mod tests {
    use crate::isa::PhysReg;
    use crate::mir::{Module, ReadOptions, VReg};

    #[test]
    fn listed_registers_are_edited_and_new_ones_are_listed() {
        let text = "---
name: f
registers:
  - { id: 0, class: vgpr_32, preferred-register: '', flags: [  ] }
body: |
  bb.0:
    %0:vgpr_32 = IMPLICIT_DEF
...
";
        let mut module = Module::read(text, &ReadOptions::default()).unwrap();
        let function = &mut module.functions[0];
        let new = function.add_vreg(function[VReg(0)].class());
        let vgpr = |name| PhysReg::by_name(name).unwrap();
        function.prefer(&[(VReg(0), vgpr("vgpr3")), (new, vgpr("vgpr4"))]);
        let expected = "'$vgpr3', flags: [  ] }
  - { id: 1, class: vgpr_32, preferred-register: '$vgpr4' }";
        assert_eq!(module.print(), text.replace("'', flags: [  ] }", expected));
    }
}
