//! Diagnostics as ariadne reports.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ariadne::{Cache, Color, Config, Fmt, IndexType, Label, Report, ReportKind, Source};

use crate::{Diagnostic, Severity, SourceId, Span};

/// The files that spans point into.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    files: BTreeMap<SourceId, File>,
}

#[derive(Clone, Debug)]
struct File {
    name: String,
    text: Arc<str>,
    /// Built once, when the first report quotes this file.
    lines: OnceLock<Source>,
}

/// Whether a terminal would obey the character, or ariadne would count it as a line's end.
fn is_unprintable(character: char) -> bool {
    !matches!(character, '\n' | '\t')
        && (character.is_control() || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}'))
}

/// Text that is safe to send to a terminal. Every byte keeps its offset.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) {
            safe.extend(std::iter::repeat_n(' ', character.len_utf8()));
        } else {
            safe.push(character);
        }
    }
    safe
}

impl Sources {
    pub fn add(&mut self, id: SourceId, name: impl Into<String>, text: impl Into<Arc<str>>) {
        let file =
            File { name: printable(&name.into()), text: text.into(), lines: OnceLock::new() };
        self.files.insert(id, file);
    }

    /// The span, held within its file and to whole characters.
    fn place(&self, span: Span) -> Option<(SourceId, Range<usize>)> {
        let text = &self.files.get(&span.source)?.text;
        let floor = |at: usize| (0..=at.min(text.len())).rfind(|&at| text.is_char_boundary(at));
        // A place after the last line's end is shown at the end of that line.
        let start =
            floor((span.start as usize).min(text.strip_suffix('\n').unwrap_or(text).len()))?;
        Some((span.source, start..floor(span.end as usize)?.max(start)))
    }

    pub fn render(&self, diagnostic: &Diagnostic, color: bool) -> String {
        let (title, tint) = match diagnostic.severity {
            Severity::Error => ("error", Color::Red),
            Severity::Warning => ("warning", Color::Yellow),
            Severity::Remark => ("remark", Color::Cyan),
        };
        let labels = diagnostic.labels.iter();
        let labels: Vec<_> = labels.filter_map(|it| Some((self.place(it.span)?, it))).collect();
        let Some((main, _)) = labels.first() else {
            return without_source(title.fg(color.then_some(tint)), diagnostic);
        };

        let config = Config::new().with_index_type(IndexType::Byte).with_color(color);
        let mut report = Report::build(ReportKind::Custom(title, tint), main.clone())
            .with_config(config)
            .with_message(printable(&diagnostic.message));
        // ariadne starts a new excerpt whenever a label lies before the one added last.
        let mut ordered: Vec<_> = labels.iter().enumerate().collect();
        ordered.sort_by_key(|(_, ((file, range), _))| (*file != main.0, *file, range.end));
        for (index, (place, label)) in ordered {
            let tint = if index == 0 { tint } else { Color::Blue };
            let text = printable(&label.text);
            report.add_label(Label::new(place.clone()).with_color(tint).with_message(text));
        }
        report.with_notes(diagnostic.notes.iter().map(|note| printable(note)));
        report.with_helps(diagnostic.help.iter().map(|help| printable(help)));
        let mut bytes = Vec::new();
        report.finish().write(self, &mut bytes).expect("writing to memory cannot fail");
        let mut text = String::from_utf8_lossy(&bytes).into_owned();
        if !color {
            // ariadne tints a custom kind's title whatever the configuration says.
            text =
                text.replacen(&format!("{title}:").fg(tint).to_string(), &format!("{title}:"), 1);
        }
        text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
    }
}

fn without_source(title: impl fmt::Display, diagnostic: &Diagnostic) -> String {
    let mut text = format!("{title}: {}\n", printable(&diagnostic.message));
    let labels = diagnostic.labels.iter().map(|label| &label.text);
    let notes = labels.chain(&diagnostic.notes).map(|note| ("note", note));
    for (kind, body) in notes.chain(diagnostic.help.iter().map(|help| ("help", help))) {
        let body = printable(body.trim_end()).replace('\n', "\n        ");
        let _ = writeln!(text, "  {kind}: {body}");
    }
    text
}

impl Cache<SourceId> for &Sources {
    type Storage = String;

    fn fetch(&mut self, id: &SourceId) -> Result<&Source, impl fmt::Debug> {
        let file = self.files.get(id).ok_or("no such file")?;
        Ok::<_, &str>(file.lines.get_or_init(|| Source::from(printable(&file.text))))
    }

    fn display<'a>(&self, id: &'a SourceId) -> Option<impl fmt::Display + 'a> {
        self.files.get(id).map(|file| file.name.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use expect_test::expect;

    fn render(text: &str, diagnostic: &Diagnostic) -> String {
        let mut sources = Sources::default();
        sources.add(SourceId::MIR, "k.mir", text);
        sources.render(diagnostic, false)
    }

    #[test]
    fn labels_are_placed_by_byte_and_shown_in_file_order() {
        let diagnostic = Diagnostic::error("bad")
            .label(Span::new(SourceId::MIR, 12, 16), "second")
            .label(Span::new(SourceId::MIR, 3, 6), "first")
            .help("mend it");
        expect![[r#"
            error: bad
               ╭─[ k.mir:2:5 ]
               │
             1 │ é one
               │   ─┬─
               │    ╰─── first
             2 │  [m four
               │     ──┬─
               │       ╰─── second
               │
               │ Help: mend it
            ───╯
        "#]]
        .assert_eq(&render("é one\r\n\x1b[m four\r\n", &diagnostic));
    }

    #[test]
    fn any_span_is_rendered() {
        for text in ["", "\n", "é", "a\né\n"] {
            for (start, end) in (0..7).flat_map(|start| (0..7).map(move |end| (start, end))) {
                let span = Span::new(SourceId::MIR, start, end);
                let report = render(text, &Diagnostic::warning("odd").label(span, "here"));
                assert!(report.starts_with("warning: odd\n"), "{report}");
            }
        }
    }
}
