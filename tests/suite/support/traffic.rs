use fastrand::Rng;
use std::fmt::Write;

fn skewed(rng: &mut Rng, count: u32) -> u32 {
    (rng.f64().powi(3) * f64::from(count)) as u32
}

/// Log lines and JSON, a little out of order, with a few that are neither.
pub fn access_lines(seed: u64, count: usize) -> String {
    let (mut rng, mut lines) = (Rng::with_seed(seed), String::new());
    for index in 0..count as i64 {
        let second = 1_772_323_200 + seed as i64 * 9_000 + index * 7 + rng.i64(-900..900);
        let (page, user) = (skewed(&mut rng, 400), skewed(&mut rng, 3_000));
        let (url, user) =
            (format!("/pages/of/the/site/{page}?from={index}"), format!("10.0.{}.{}", user / 256, user % 256));
        let time = jiff::Timestamp::from_second(second).unwrap().strftime("%d/%b/%Y:%H:%M:%S +0000");
        match rng.u8(..200) {
            0 => writeln!(lines, "line {index} is no request"),
            1..100 => writeln!(lines, r#"{{"ts":{second}000,"url":"{url}","user":"{user}"}}"#),
            _ => {
                writeln!(lines, r#"{user} - - [{time}] "GET {url} HTTP/1.1" 200 512 "-" "curl/8""#)
            }
        }
        .unwrap();
    }
    lines
}

pub fn text_lines(seed: u64, count: usize) -> String {
    let mut rng = Rng::with_seed(seed);
    let mut line = |_| (0..8).map(|_| format!("wörd{} ", skewed(&mut rng, 20_000))).collect::<String>() + "\n";
    (0..count).map(&mut line).collect()
}
