//! The attributes and module flags of a drawn function.

use super::Page;
use crate::check::prove::symbols::Thing;
use crate::isa::meaning::Mode;

impl Page<'_, '_, '_> {
    /// The embedded IR, if the function needs attributes or module flags.
    pub(super) fn module(&self) -> String {
        let (encoder, symbols) = (self.encoder, self.encoder.symbols);
        let mut attributes = std::collections::BTreeMap::new();
        let is_set = |mode| encoder.has_floats.get() && (self.eval)(encoder.mode(mode)) == 1;
        let denormals = |mode| {
            if is_set(mode) { "preserve-sign,preserve-sign" } else { "ieee,ieee" }.to_owned()
        };
        if is_set(Mode::FlushOthers) {
            attributes.insert("denormal-fp-math", denormals(Mode::FlushOthers));
        }
        if is_set(Mode::Flush32) != is_set(Mode::FlushOthers) {
            attributes.insert("denormal-fp-math-f32", denormals(Mode::Flush32));
        }
        if encoder.has_floats.get() && !is_set(Mode::Ieee) {
            attributes.insert("amdgpu-ieee", "false".to_owned());
        }
        let is_doubled = encoder.target.wave_size() == 64 && encoder.target.generation() >= 10;
        let (mut features, mut flags) =
            (Vec::from_iter(is_doubled.then(|| "+wavefrontsize64".to_owned())), Vec::new());
        let strict = [Thing::Word(symbols.symbol("amdgpu.tbuffer.oob.mode").term)];
        for question in
            encoder.asked.values().filter(|it| it.bits == 1 && it.arguments[..] != strict)
        {
            let [Thing::Word(key)] = question.arguments[..] else { continue };
            let key = encoder.terms.get(key).value().and_then(|it| symbols.text(it));
            match (question.name, key, self.answer(question.name, &question.arguments)) {
                ("attribute", Some(key), Some(value)) => {
                    _ = attributes.insert(key, symbols.text(value).unwrap_or("other").to_owned())
                }
                ("has_feature", Some(key), Some(_)) => features.push(format!("+{key}")),
                ("module_flag", Some(key), Some(value)) => flags.push((key, value as i32)),
                _ => {}
            }
        }
        if (self.eval)(symbols.holds("module_flag", &strict)) == 1 {
            flags.push((
                "amdgpu.tbuffer.oob.mode",
                (self.eval)(symbols.gives("module_flag", &strict)) as i32,
            ));
        }
        attributes.extend((!features.is_empty()).then(|| ("target-features", features.join(","))));
        if attributes.is_empty() && flags.is_empty() {
            return String::new();
        }
        attributes.insert("target-cpu", encoder.target.cpu().to_owned());
        let attributes: String =
            attributes.iter().map(|(key, value)| format!("\"{key}\"=\"{value}\" ")).collect();
        let mut text = format!(
            "--- |\n  define void @f() #0 {{ ret void }}\n  attributes #0 = {{ {attributes}}}\n"
        );
        if !flags.is_empty() {
            let names = Vec::from_iter((0..flags.len()).map(|at| format!("!{at}")));
            text += &format!("  !llvm.module.flags = !{{{}}}\n", names.join(", "));
            text.extend(names.iter().zip(flags).map(|(name, (key, value))| {
                format!("  {name} = !{{i32 7, !\"{key}\", i32 {value}}}\n")
            }));
        }
        text + "...\n"
    }
}
