//! The bundled views equal the oracle, in each layer and at each parallelism.

use crate::support::*;
use std::path::{Path, PathBuf};

const EACH: &[usize] = &[1, 2, 8];

/// From the speed layer alone, after a recompute, and merged with `second` ingested after that.
fn check(parallelisms: &[usize], config: &str, topic: &str, first: &Path, second: &Path) {
    let views: &[_] = if topic == "text" { &["wordcount"] } else { &["pageviews", "sessions", "visitors"] };
    let expected: Vec<_> =
        views.iter().map(|view| (view, oracle(view, &[first]), oracle(view, &[first, second]))).collect();
    for parallelism in parallelisms {
        let folder = Folder::new(&format!("parallelism = {parallelism}\n{config}"));
        let compare = |view: &str, (rows, rejected): &(String, usize), stage: &str| {
            assert!(!rows.is_empty());
            let what = format!("{view} {stage} {} at {parallelism}", first.display());
            assert_like_oracle(view, &folder.rows(view), rows, &what);
            assert_eq!(folder.dead_letters(view).len(), *rejected, "{view} {stage} {}", first.display());
        };
        folder.ingest(topic, first);
        for (view, alone, _) in &expected {
            compare(view, alone, "from the speed layer of");
            assert_eq!(folder.rows(&format!("{view} --layer batch")), "");
            folder.run(&format!("recompute {view}")).ok();
            compare(view, alone, "from the batch layer of");
            assert_eq!(folder.rows(&format!("{view} --layer speed")), "");
        }
        folder.ingest(topic, second);
        expected.iter().for_each(|(view, _, both)| compare(view, both, "from both layers of"));
    }
}

fn check_public_data(topic: &str, names: [&str; 2]) {
    let [Some(one), Some(other)] = names.map(shared_data) else { return };
    check(EACH, "", topic, &one, &other);
    check(EACH, SMALL, topic, &other, &one);
}

#[test]
fn real_access_logs() {
    check_public_data("access", ["apache-combined.log", "nasa-common.log"]);
}

#[test]
fn real_books() {
    check_public_data("text", ["pride-and-prejudice.txt", "pan-tadeusz.txt"]);
}

#[test]
fn generated_traffic_with_little_memory() {
    let files = Folder::new("");
    check(EACH, SMALL, "access", &files.write("a", access_lines(1, 20_000)), &files.write("b", access_lines(2, 5_000)));
}

#[test]
fn one_access_log_saved_in_many_ways() {
    let forms: Vec<PathBuf> =
        files_under(&here("inputs")).into_iter().filter(|form| !form.ends_with("README.md")).collect();
    assert!(forms.len() >= 18);
    let clean = oracle("pageviews", &[here("inputs/clean.log")]);
    for ((form, next), parallelism) in forms.iter().zip(forms.iter().cycle().skip(1)).zip(EACH.chunks(1).cycle()) {
        assert_eq!(oracle("pageviews", &[form]), clean);
        check(parallelism, "", "access", form, next);
    }
}
