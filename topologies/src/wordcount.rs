use eyewall::prelude::*;

/// Counts each word in `text`.
pub fn wordcount(t: &Topology) -> View<Str, Sum> {
    t.spout("text").text().view("wordcount", |line, rows| words(line).for_each(|word| rows.add(word, Sum(1))))
}
