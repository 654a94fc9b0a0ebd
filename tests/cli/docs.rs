//! Runs the commands in the manual's `console` blocks, and holds their output against the page.
//! A block with `title="NAME"` is saved as that file first.

use expect_test::expect_file;

use crate::{Folder, repository};

/// Splits a command line as a shell would, for single quotes alone.
fn words(line: &str) -> Vec<&str> {
    let parts = line.split('\'').enumerate();
    parts
        .flat_map(
            |(at, part)| if at % 2 == 1 { vec![part] } else { part.split_whitespace().collect() },
        )
        .collect()
}

fn check(page: &str) {
    check_blocks_about(page, "");
}

/// Leaves the `console` blocks that lack this text as they are.
fn check_blocks_about(page: &str, subject: &str) {
    let folder = Folder::with(&[]);
    for shared in ["examples", "tests"] {
        std::os::unix::fs::symlink(repository(shared), folder.path(shared)).unwrap();
    }
    let text = std::fs::read_to_string(repository(page)).unwrap();
    let mut parts: Vec<String> = text.split("```").map(String::from).collect();
    let mut commands = 0;
    for block in parts.iter_mut().skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        if let Some((_, name)) = info.split_once("title=") {
            std::fs::write(folder.path(name.trim_matches('"')), body).unwrap();
        } else if info == "console" && body.contains(subject) {
            let mut transcript = String::from("console\n");
            for command in body.lines().filter_map(|line| line.strip_prefix("$ wavelog ")) {
                let run = folder.wavelog(&words(command));
                transcript += &format!("$ wavelog {command}\n{}{}", run.stderr, run.stdout);
                commands += 1;
            }
            *block = transcript;
        }
    }
    assert!(commands > 0);
    expect_file![repository(page)].assert_eq(&parts.join("```"));
}

#[test]
#[ignore = "needs z3"]
fn the_tutorial_is_true() {
    check("docs/tutorial.md");
}

#[test]
#[ignore = "needs z3"]
fn the_readme_shows_a_real_rule_with_its_proof_and_its_explanation() {
    check_blocks_about("README.md", "shift_add");
    let read = |file| std::fs::read_to_string(repository(file)).unwrap();
    let (readme, rules) = (read("README.md"), read("examples/shift_add.rules"));
    let code = rules.lines().filter(|line| !line.is_empty() && !line.starts_with("//"));
    assert!(readme.contains(&format!("```\n{}\n```", code.collect::<Vec<_>>().join("\n"))));
}

#[test]
fn the_page_on_identities_is_true() {
    check("docs/egraph.md");
}

#[test]
fn the_page_on_explain_is_true() {
    check("docs/explain.md");
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_page_on_check_is_true() {
    check("docs/check.md");
}
