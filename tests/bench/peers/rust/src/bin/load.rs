//! An HTTP load client for a server on loopback. It prints `name=value` pairs.
//!
//! - `load PORT append FILE`: posts the file, 1,000 lines a request, over 4 connections.
//! - `load PORT visible FILE RATE LINES SECONDS`: posts `RATE` requests a second of `LINES` lines each, and follows each
//!   with a query for its offset. Latency runs from the time at which the request was due.
//! - `load PORT point USERS SECONDS`: asks for random users' sessions, 2,000 a second, timed likewise.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

struct Connection(BufReader<TcpStream>);

impl Connection {
    fn ask(&mut self, request: &str, body: &[u8]) -> String {
        let head = format!("{request} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n", body.len());
        self.0.get_mut().write_all(&[head.as_bytes(), body].concat()).unwrap();
        let lines = (&mut self.0).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut answer = String::new();
        (&mut self.0).take(length.parse().unwrap()).read_to_string(&mut answer).unwrap();
        assert!(head[0].contains(" 200 "), "{}: {answer}", head[0]);
        answer
    }

    /// Returns the next offset.
    fn append(&mut self, lines: &[u8]) -> String {
        let receipt = self.ask("POST /v1/topics/access/records", lines);
        receipt.rsplit(':').next().unwrap().trim_end_matches('}').into()
    }
}

/// Runs `count` requests over `connections`, at `rate` a second or else as fast as they are answered.
fn drive(
    port: u16,
    connections: usize,
    count: usize,
    rate: Option<f64>,
    request: impl Fn(&mut Connection, usize) + Sync,
) {
    let (next, start) = (AtomicUsize::new(0), Instant::now() + Duration::from_millis(20));
    let work = || {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let mut connection = Connection(BufReader::new(stream));
        let timed = |number: usize| {
            let due = start + Duration::from_secs_f64(rate.map_or(0.0, |rate| number as f64 / rate));
            thread::sleep(due.saturating_duration_since(Instant::now()));
            request(&mut connection, number);
            due.elapsed().as_secs_f64() * 1e3
        };
        std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&number| number < count).map(timed).collect()
    };
    let mut times: Vec<f64> = thread::scope(|scope| {
        let threads: Vec<thread::ScopedJoinHandle<Vec<_>>> = (0..connections).map(|_| scope.spawn(work)).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    times.sort_by(f64::total_cmp);
    let [p50, p99] = [50, 99].map(|percent| times[times.len() * percent / 100]);
    println!("requests={count} seconds={:.3} p50_ms={p50:.3} p99_ms={p99:.3}", times[times.len() - 1] / 1e3);
}

fn bodies(text: &[u8], lines: usize) -> Vec<&[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text).skip(lines - 1).step_by(lines);
    ends.map(|end| &text[std::mem::replace(&mut start, end + 1)..=end]).collect()
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (port, number) = (args[0].parse().unwrap(), |index: usize| args[index].parse::<usize>().unwrap());
    match args[1].as_str() {
        "append" => {
            let text = std::fs::read(&args[2]).unwrap();
            let bodies = bodies(&text, 1000);
            drive(port, 4, bodies.len(), None, |connection, index| drop(connection.append(bodies[index])));
        }
        "visible" => {
            let (text, rate) = (std::fs::read(&args[2]).unwrap(), number(3));
            let bodies = bodies(&text, number(4));
            drive(port, 16, rate * number(5), Some(rate as f64), |connection, index| {
                let offset = connection.append(bodies[index % bodies.len()]);
                connection.ask(&format!("GET /v1/views/pageviews?key=/&min_offset={offset}"), b"");
            });
        }
        "point" => drive(port, 4, 2000 * number(3), Some(2000.0), |connection, index| {
            let user = index.wrapping_mul(0x9e37_79b9_7f4a_7c15) % number(2);
            assert!(connection.ask(&format!("GET /v1/views/sessions?key=u{user:06}"), b"").contains("\"value\""));
        }),
        other => panic!("unknown mode {other}"),
    }
}
