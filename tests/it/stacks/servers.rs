//! Symbol servers, each of which is this test's own, on loopback.
#![cfg(feature = "servers")]

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use runlane::ui::{App, Options, parse_keys};
use runlane_symbols::SymbolSources;

use super::symbols::ID;
use crate::harness::{File, expect, screen};
use crate::support::elf;
use crate::support::stacks::{perf_data, program};

pub enum Answer {
    File(Vec<u8>),
    Missing,
    Status(u16),
    Redirect(&'static str),
    /// It promises a file, and sends half.
    Half(Vec<u8>),
    Silence,
}

pub struct Server {
    pub url: String,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub fn new(answer: impl Fn(&str) -> Answer + Send + 'static) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let asked = Arc::new(Mutex::new(Vec::new()));
        let server =
            Server { url: format!("http://{}", listener.local_addr().unwrap()), asked: Arc::clone(&asked) };
        std::thread::spawn(move || {
            let mut silent = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let head: Vec<String> = BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let path = head[0].split(' ').nth(1).unwrap();
                asked.lock().unwrap().push(path.to_owned());
                let (status, length, body) = match answer(path) {
                    Answer::File(bytes) => ("200 OK".to_owned(), bytes.len(), bytes),
                    Answer::Half(bytes) => {
                        ("200 OK".to_owned(), bytes.len(), bytes[..bytes.len() / 2].to_vec())
                    }
                    Answer::Missing => ("404 No".to_owned(), 0, Vec::new()),
                    Answer::Status(status) => (format!("{status} No"), 0, Vec::new()),
                    Answer::Redirect(to) => (format!("302 Found\r\nLocation: {to}"), 0, Vec::new()),
                    Answer::Silence => {
                        silent.push(stream);
                        continue;
                    }
                };
                let _ = write!(
                    stream,
                    "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
                )
                .and(stream.write_all(&body));
            }
        });
        server
    }

    pub fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }
}

fn debuginfod() -> Server {
    Server::new(|path| match path.strip_prefix(&format!("/buildid/{ID}/")) {
        Some("executable") => Answer::Redirect("/elsewhere"),
        _ if path == "/elsewhere" => Answer::File(program()),
        _ => Answer::Missing,
    })
}

#[test]
fn debuginfod_is_asked_only_on_request_and_fills_the_cache() {
    let file = File::new(perf_data());
    let server = debuginfod();
    let by_variable = |words: &str| {
        file.command(words, &[]).env("DEBUGINFOD_URLS", format!("{}/ ", server.url)).output().unwrap().stdout
    };
    for words in [
        "stacks trace",
        "explain trace",
        "stacks trace --fetch-symbols --offline",
        "info trace",
        "threads trace",
        "export trace -o cut",
    ] {
        assert!(!String::from_utf8(by_variable(words)).unwrap().contains("parse"));
    }
    assert_eq!(server.asked(), [""; 0]);
    let unasked = file.command("stacks trace", &[]).env("DEBUGINFOD_URLS", &server.url).output().unwrap();
    assert!(String::from_utf8_lossy(&unasked.stderr).contains("--fetch-symbols"));
    assert_eq!(
        by_variable("stacks trace --fetch-symbols --format folded --top 1"),
        b"main;handle;parse 20000\n"
    );
    assert_eq!(
        server.asked(),
        [format!("/buildid/{ID}/debuginfo"), format!("/buildid/{ID}/executable"), "/elsewhere".to_owned()]
    );
    assert_eq!(file.folded("trace --offline --top 1"), ["main;handle;parse 20000"]);
}

#[test]
fn a_server_that_fails_is_named_and_leaves_nothing_in_the_cache() {
    type Case = (fn() -> Answer, &'static str);
    let answers: [Case; 4] = [
        (
            || Answer::File(elf::write([1; 20], &["wrong"; 5])),
            "it sent a file that is damaged, or of another build",
        ),
        (|| Answer::Half(program()), "the download broke off"),
        (|| Answer::Status(503), "it answered with HTTP status 503"),
        (|| Answer::Silence, "it sent nothing for 1 s"),
    ];
    for (answer, reason) in answers {
        let file = File::new(perf_data());
        let server = Server::new(move |_| answer());
        let notes = file.notes(&format!("stacks trace --symbol-timeout 1 --debuginfod {}", server.url));
        assert!(notes.contains(&format!("{} failed: {reason}", server.url)), "{notes}");
        assert_eq!(file.beside("cache/runlane/symbols").read_dir().unwrap().count(), 0);
        let requests = server.asked();
        let distinct: std::collections::BTreeSet<&String> = requests.iter().collect();
        assert_eq!(requests.len() > distinct.len(), reason.contains("503"), "{requests:?}");
        assert!(distinct.len() == 1 || !reason.contains("nothing"), "{requests:?}");
    }
}

#[test]
fn a_miss_is_remembered_and_a_busy_server_is_tried_again() {
    let file = File::new(perf_data());
    let server = Server::new(|_| Answer::Missing);
    for _ in 0..2 {
        file.notes(&format!("stacks trace --debuginfod {}", server.url));
        assert_eq!(server.asked().len(), 2);
    }
    let is_busy = Mutex::new(true);
    let server = Server::new(move |_| {
        if std::mem::take(&mut *is_busy.lock().unwrap()) {
            Answer::Status(503)
        } else {
            Answer::File(program())
        }
    });
    assert_eq!(
        file.folded(&format!("trace --top 1 --symbol-timeout 0 --debuginfod {}", server.url)),
        ["main;handle;parse 20000"]
    );
}

#[test]
fn a_proxy_is_used_only_for_its_own_scheme() {
    for (variable, is_used) in [("HTTPS_PROXY", false), ("http_proxy", true), ("ALL_PROXY", true)] {
        let file = File::new(perf_data());
        let server = debuginfod();
        let proxy = Server::new(|_| Answer::Status(403));
        let mut command = file.command(&format!("stacks trace --debuginfod {}", server.url), &[]);
        command.env_remove("NO_PROXY").env_remove("no_proxy").env(variable, &proxy.url).output().unwrap();
        assert_eq!((proxy.asked().is_empty(), server.asked().is_empty()), (!is_used, is_used), "{variable}");
    }
}

#[test]
fn the_viewer_shows_offsets_while_it_waits_and_esc_stops_the_wait() {
    let file = File::new(perf_data());
    let server = Server::new(|_| Answer::Silence);
    let symbols = SymbolSources {
        debuginfod: vec![server.url.clone()],
        timeout: Some(3600),
        cache: Some(file.beside("cache")),
        ..SymbolSources::default()
    };
    let mut viewer = App::open(Options { symbols, ..Options::new(&file.path) }, (120, 30));
    let mut press_then_await = |keys: &str, text: &str| {
        parse_keys(keys).into_iter().for_each(|key| viewer.handle(&crossterm::event::Event::Key(key)));
        let has_come = |_| {
            std::thread::sleep(Duration::from_millis(10));
            viewer.update();
            screen(&mut viewer).contains(text)
        };
        assert!((0..6000).any(has_come), "no {text}");
    };
    press_then_await("", "Fetching symbols… Esc stops.");
    press_then_await("F", "server+0x1210");
    press_then_await("Esc", "No more symbols are fetched");
    expect(&mut viewer, "i", &["failed: the download was"]);
}
