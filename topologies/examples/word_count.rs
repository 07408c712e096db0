//! Counts the words in the topic `text`.
use eyewall::prelude::*;

fn word_count(t: &Topology) -> View<Str, Sum> {
    t.spout("text").text().view("wordcount", |line, rows| {
        for word in line.split_whitespace() {
            rows.add(word, Sum(1));
        }
    })
}

fn main() -> std::process::ExitCode {
    App::new().topology("wordcount", word_count).main()
}
