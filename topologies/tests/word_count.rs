//! The README's first topology is the example that gets compiled.

#[test]
fn word_count_is_at_most_15_lines_and_is_what_the_readme_shows() {
    let example = include_str!("../examples/word_count.rs");
    assert!(example.lines().count() <= 15);
    assert!(include_str!("../../README.md").contains(example));
}
