//! `pressure --html`: one page that needs no other file.
//!
//! The plots are static SVG of bounded size. The script reads its data from JSON beside each plot
//! and writes only text nodes, so names and source never become markup.

mod data;
mod hot_loop;
mod plot;

use std::fmt::Write;

use html_escape::encode_text as escape;

use super::places::Places;
use super::pressure::{headline, summary};
use crate::report::profile::{Headroom, Profile};

/// A function at one stage of compilation.
pub struct Version<'a> {
    pub title: &'a str,
    pub profile: Profile<'a>,
    pub places: Places<'a>,
}

/// One kernel's part of the page. The summary is about `versions[main]`.
pub fn section(
    versions: &[Version],
    main: usize,
    headroom: &Headroom,
    extra: &[(&str, String)],
) -> String {
    let profile = &versions[main].profile;
    let headline = headline(profile, headroom);
    let name = super::demangled(profile.function.name());
    let (name, headline) = (escape(&name), escape(&headline));
    let mut out = format!("<section>\n<h2>{name} <small>{headline}</small></h2>\n<dl>");
    for (label, text) in summary(profile, headroom).iter().chain(extra) {
        let _ = write!(out, "<dt>{label}</dt><dd>{}</dd>", escape(text));
    }
    out += "</dl>\n<div class=\"columns\"><div>\n";
    let scalar = headroom.is_scalar();
    let peak =
        |profile: &Profile| profile.highest(scalar).map_or(0, |it| profile.registers(it, scalar));
    let highest = versions.iter().map(|version| peak(&version.profile)).max().unwrap_or(0);
    for (index, version) in versions.iter().enumerate() {
        let _ = writeln!(
            out,
            "<figure tabindex=\"0\"{}><figcaption>{}</figcaption>\n{}\n\
             <script type=\"application/json\">{}</script></figure>",
            if index == main { " data-main" } else { "" },
            escape(version.title),
            plot::svg(&version.profile, scalar, highest),
            data::json(version, scalar).replace('<', "\\u003c"),
        );
    }
    if let Some(hot) = &headroom.hot_loop {
        let drawing = hot_loop::svg(hot, headroom.figures.occupancy);
        let _ = writeln!(out, "<h3>the hot loop of llc's code</h3>\n{drawing}");
    }
    out + "</div><aside aria-live=\"polite\"></aside></div>\n</section>\n"
}

pub fn page(title: &str, sections: &str) -> String {
    let (title, style, script) = (escape(title), include_str!("page.css"), include_str!("page.js"));
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>Register pressure in {title}</title>\n<style>\n{style}</style>\n\
         <h1>Register pressure in {title}</h1>\n\
         <p>Click a plot to see what is live there. The arrow keys move by one instruction.</p>\n\
         {sections}<script>\n{script}</script>\n</html>\n"
    )
}
