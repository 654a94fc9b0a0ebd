//! Between spans of bytes and the protocol's places, which count lines and UTF-16 units.

use std::sync::Arc;

use line_index::{LineIndex, TextSize, WideEncoding, WideLineCol};
use ls_types::{
    DiagnosticRelatedInformation, DiagnosticSeverity, Hover, HoverContents, Location,
    MarkupContent, MarkupKind, Position, Range,
};
use wavelog_grammar::{Diagnostic, Label, Severity, Span};

#[derive(Clone)]
pub struct Text {
    pub content: Arc<str>,
    lines: Arc<LineIndex>,
}

impl Text {
    pub fn new(content: &str) -> Text {
        // The protocol also ends a line at a carriage return that stands alone.
        let with_line_feeds = content.replace("\r\n", " \n").replace('\r', "\n");
        Text { content: content.into(), lines: LineIndex::new(&with_line_feeds).into() }
    }

    pub fn at(&self, span: Span) -> &str {
        self.content.get(span.range()).unwrap_or_default()
    }

    /// The start of the character that holds this byte, or the end of the text.
    fn floor(&self, offset: usize) -> usize {
        (0..=offset.min(self.content.len()))
            .rfind(|&at| self.content.is_char_boundary(at))
            .unwrap_or(0)
    }

    pub fn position(&self, offset: usize) -> Position {
        let place = self.lines.line_col(TextSize::new(self.floor(offset) as u32));
        let wide = self.lines.to_wide(WideEncoding::Utf16, place);
        Position::new(place.line, wide.map_or(place.col, |it| it.col))
    }

    pub fn range(&self, span: Span) -> Range {
        Range::new(self.position(span.start as usize), self.position(span.end as usize))
    }

    /// A position past the end of its line stands for that end.
    pub fn offset(&self, Position { line, character }: Position) -> usize {
        let Some(whole) = self.lines.line(line) else { return self.content.len() };
        let length = self.content[whole].trim_end_matches(['\n', '\r']).len() as u32;
        let place = self
            .lines
            .to_utf8(WideEncoding::Utf16, WideLineCol { line, col: character.min(length) });
        self.floor(
            usize::from(whole.start()) + place.map_or(length, |it| it.col.min(length)) as usize,
        )
    }

    pub fn hover(&self, span: Span, markdown: String) -> Hover {
        let contents = MarkupContent { kind: MarkupKind::Markdown, value: markdown };
        Hover { contents: HoverContents::Markup(contents), range: Some(self.range(span)) }
    }
}

/// A diagnostic for the editor, at `range`. Each label that `locate` finds elsewhere is linked.
pub fn convert(
    diagnostic: &Diagnostic,
    at: &Location,
    locate: impl Fn(Span) -> Option<Location>,
) -> ls_types::Diagnostic {
    let (mut lines, mut related) = (vec![diagnostic.message.clone()], Vec::new());
    for Label { span, text } in &diagnostic.labels {
        match locate(*span) {
            Some(location) if location != *at => {
                related.push(DiagnosticRelatedInformation { location, message: text.clone() });
            }
            // A shorter one only points, as "here" does.
            _ if text.split(' ').count() > 2 => lines.push(text.clone()),
            _ => {}
        }
    }
    lines.extend(diagnostic.notes.iter().chain(&diagnostic.help).cloned());
    ls_types::Diagnostic {
        range: at.range,
        severity: Some(match diagnostic.severity {
            Severity::Error => DiagnosticSeverity::ERROR,
            Severity::Warning => DiagnosticSeverity::WARNING,
            Severity::Remark => DiagnosticSeverity::INFORMATION,
        }),
        source: Some("wavelog".into()),
        message: lines.join("\n"),
        related_information: Some(related),
        ..Default::default()
    }
}
