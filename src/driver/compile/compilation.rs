//! What `compile` returns for a module, put together from the searches of its parts.

use super::{Choice, Notice, Selection};

#[derive(Default)]
pub struct Compilation {
    /// Assembly, or an object.
    pub code: Vec<u8>,
    /// One for each function that was judged.
    pub verdicts: Vec<Selection>,
    /// The name, input and output of each pass behind the result.
    pub trail: Vec<[String; 3]>,
    pub notices: Vec<Notice>,
}

impl Compilation {
    /// Adds all of a choice but its code.
    pub fn append(&mut self, choice: Choice) {
        self.verdicts.extend(choice.verdicts);
        for notice in choice.notices {
            if !self.notices.contains(&notice) {
                self.notices.push(notice);
            }
        }
        for [pass, before, after] in choice.trail {
            match self.trail.iter_mut().find(|it| it[0] == pass) {
                Some([_, all_before, all_after]) => {
                    all_before.push_str(&before);
                    all_after.push_str(&after);
                }
                None => self.trail.push([pass, before, after]),
            }
        }
    }
}
