//! Holds docs/reference.md to the documentation in rules/. `UPDATE_EXPECT=1` rewrites the page.

use expect_test::expect_file;
use serde_json::Value;

use crate::{repository, wavelog};

const TOP: &str = "# The standard library

The relations, builtins and conditions that later releases keep. [rules.md](rules.md) has the
language. This page is generated from the comments in [rules/](../rules) by
`UPDATE_EXPECT=1 cargo test --test cli reference`.
";

#[test]
fn the_reference_is_current() {
    let items: Vec<Value> =
        serde_json::from_str(&wavelog(&["rules", "list", "--json"]).exits(0)).unwrap();
    let kinds = ["input", "builtin", "relation", "table", "condition"];
    let (mut page, mut last) = (TOP.to_owned(), "");
    for item in items.iter().filter(|item| kinds.iter().any(|kind| item["kind"] == *kind)) {
        let text = |pointer| item.pointer(pointer).and_then(Value::as_str).unwrap();
        let file = text("/place/file").trim_start_matches("<standard>/");
        if std::mem::replace(&mut last, file) != file {
            page += &format!("\n## [{file}](../rules/{file})\n\n");
        }
        assert!(!text("/doc").is_empty(), "`{}` is `pub`, and has no documentation", text("/name"));
        page += &format!(
            "- `{} {}`\\\n  {}\n",
            text("/kind"),
            text("/signature"),
            text("/doc").replace('\n', "\n  ")
        );
    }
    expect_file![repository("docs/reference.md")].assert_eq(&page);
}
