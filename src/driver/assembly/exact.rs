//! Assembly from which llvm-mc makes the very bytes that llc would have.
//!
//! llvm-mc reads some of llc's instructions as others: it drops the mask of a rotating
//! `ds_swizzle`, and takes a 64-bit float's literal for another number. So it is given llc's own
//! encodings, and is left only the branches, the relocations and the user's inline assembly.

use super::Assembly;
use super::figures::instruction;

/// The comments that llc puts around text which is not its own.
const FOREIGN: [(&str, &str); 2] = [
    (";;#ASMSTART", ";;#ASMEND"),
    ("; Start of file scope inline assembly", "; End of file scope inline assembly"),
];

/// The bytes in an `encoding` comment. Letters in their place stand for a fixup.
fn bytes(line: &str) -> Option<&str> {
    let bytes = line.rsplit_once("; encoding: [")?.1.strip_suffix(']')?;
    bytes.split(',').all(|byte| byte.starts_with("0x")).then_some(bytes)
}

fn is_comment(line: &str) -> bool {
    line.starts_with(' ') && line.trim_start().starts_with(';')
}

impl Assembly {
    /// What llvm-mc would turn into other bytes than llc's without a word, if anything.
    pub fn lost_in_text(&self) -> Option<&'static str> {
        let metadata = self.text.split_once("\n\t.amdgpu_").map_or("", |it| it.1);
        if self.text.contains("\n\t.amd_kernel_code_t\n") {
            Some("llvm-mc misreads `.amd_kernel_code_t`")
        } else if metadata.contains("\u{fffd}\"") {
            // llc prints this mark in place of the rest of the string.
            Some("llc cuts metadata that is not UTF-8 short in assembly")
        } else {
            None
        }
    }

    /// The text, with bytes in place of each instruction for which llc has shown them.
    pub fn exact_text(&self) -> String {
        let mut text = String::with_capacity(self.text.len());
        let (mut lines, mut foreign_until) = (self.text.lines(), None);
        while let Some(line) = lines.next() {
            foreign_until = match foreign_until {
                Some(end) => (line.trim() != end).then_some(end),
                None => FOREIGN.iter().find(|it| line.trim() == it.0).map(|it| it.1),
            };
            // Another comment on the instruction pushes its encoding to a later line.
            let comments = lines.clone().take_while(|line| is_comment(line));
            let is_own = foreign_until.is_none() && instruction(line).is_some();
            match std::iter::once(line).chain(comments).take_while(|_| is_own).find_map(bytes) {
                Some(bytes) => text.extend(["\t.byte ", bytes, "\n"]),
                None => text.extend([line, "\n"]),
            }
        }
        text
    }
}
