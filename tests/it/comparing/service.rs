//! Simulated runs of a service, with the noise of a shared machine.
//!
//! `server` takes requests of three parts, and two workers each do jobs. Ids and counts differ from run to run.

use fastrand::Rng;

use crate::support::script::{Leaves, Script, Step};
use crate::support::text;

pub const PARTS: [(&str, f64); 3] = [("parse", 1000.0), ("query", 3000.0), ("render", 2000.0)];
pub const JOB: &str = "job";

pub struct Service {
    /// One slice's name, and how many times as long it takes.
    pub slower: (&'static str, f64),
    /// So many requests sleep for 100 ms in `query`.
    pub stalls: u64,
    /// Of everything.
    pub speed: f64,
    /// A thread that is always busy.
    pub hog: Option<&'static str>,
}

pub const USUAL: Service = Service { slower: ("", 1.0), stalls: 0, speed: 1.0, hog: None };

/// Lengths vary by 15% each, the machine's moods last for several, and one in a hundred meets a hiccup.
struct Noise {
    random: Rng,
    speed: f64,
    mood: f64,
}

impl Noise {
    fn normal(&mut self) -> f64 {
        (0..12).map(|_| self.random.f64()).sum::<f64>() - 6.0
    }

    fn length(&mut self, usual: f64) -> u64 {
        self.mood = 0.9 * self.mood + 0.03 * self.normal();
        let hiccup = if self.random.u32(..100) == 0 { self.random.f64() * 5000.0 } else { 0.0 };
        (usual * self.speed * (self.mood + 0.15 * self.normal()).exp() + hiccup) as u64
    }
}

impl Service {
    pub fn slower(name: &'static str, factor: f64) -> Service {
        Service { slower: (name, factor), ..USUAL }
    }

    pub fn script(&self, seed: u64) -> Script {
        let mut noise = Noise { random: Rng::with_seed(seed), speed: self.speed, mood: 0.0 };
        noise.speed *= (0.03 * noise.normal()).exp();
        let server = noise.random.u32(100..9000);
        let requests = noise.random.u64(60..120);
        let marker = |by: u32, text: String| Step::Marker { by, text };
        let usual =
            |name: &str, micros: f64| if name == self.slower.0 { micros * self.slower.1 } else { micros };
        let mut script = Script::new(4).named(server, "server");
        let mut now = 0;
        for request in 0..requests {
            let mut start = now + 10_000;
            script = script.interrupt(start - 30, 0, 0, server).at(
                start + 1,
                0,
                marker(server, "B|1|request".to_owned()),
            );
            now = start + 2;
            for (name, micros) in PARTS {
                script = script.at(now, 0, marker(server, format!("B|1|{name}")));
                now += noise.length(usual(name, micros));
                if name == "query" && request % 16 == 8 && request / 16 < self.stalls {
                    script = script.run(start, now, 0, server, Leaves::Asleep).interrupt(
                        now + 100_000,
                        0,
                        0,
                        server,
                    );
                    start = now + 100_030;
                    now = start + 10;
                }
                script = script.at(now, 0, marker(server, "E|1".to_owned()));
                now += 1;
            }
            script = script.at(now, 0, marker(server, "E|1".to_owned())).run(
                start,
                now + 1,
                0,
                server,
                Leaves::Asleep,
            );
        }
        for cpu in 1..3 {
            let worker = server + cpu;
            let mut start = 5000;
            script = script.named(worker, format!("worker-{worker}"));
            while start + 30_000 < now {
                let end = start + noise.length(usual(JOB, 4000.0));
                script = script.interrupt(start - 30, cpu, 0, worker).run(
                    start,
                    end + 1,
                    cpu,
                    worker,
                    Leaves::Asleep,
                );
                script = script.at(start + 1, cpu, marker(worker, format!("B|1|{JOB} {start}"))).at(
                    end,
                    cpu,
                    marker(worker, "E|1".to_owned()),
                );
                start = end + 30_000;
            }
        }
        match self.hog {
            Some(name) => script.named(99, name).run(10, now, 3, 99, Leaves::Asleep),
            None => script.named(99, "idler").run(10, 20, 3, 99, Leaves::Asleep),
        }
    }

    pub fn text(&self, seed: u64) -> Vec<u8> {
        text::write(&self.script(seed), text::Style::Keyed)
    }
}
