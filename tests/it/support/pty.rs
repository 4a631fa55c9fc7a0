//! A program in a pseudo-terminal, with the screen that a terminal would show for it.

use std::io::{Read, Write};
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};

pub struct Pty {
    pub terminal: vt100::Parser,
    /// All that the program has written.
    pub output: Vec<u8>,
    pub child: Box<dyn Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    incoming: Receiver<Vec<u8>>,
    _master: Box<dyn MasterPty + Send>,
}

impl Pty {
    pub fn spawn(words: &[&str], folder: &Path, (cols, rows): (u16, u16)) -> Pty {
        let pair =
            portable_pty::native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::from_argv(words.iter().map(Into::into).collect());
        command.cwd(folder);
        command.env("TERM", "xterm-256color");
        command.env_remove("NO_COLOR");
        let child = pair.slave.spawn_command(command).unwrap();
        let mut reader = pair.master.try_clone_reader().unwrap();
        let (sender, incoming) = mpsc::channel();
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while reader
                .read(&mut buffer)
                .is_ok_and(|count| count > 0 && sender.send(buffer[..count].to_vec()).is_ok())
            {}
        });
        Pty {
            terminal: vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0),
            output: Vec::new(),
            child,
            keyboard: pair.master.take_writer().unwrap(),
            incoming,
            _master: pair.master,
        }
    }

    pub fn send(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Whether anything came.
    pub fn receive(&mut self, patience: Duration) -> bool {
        self.incoming
            .recv_timeout(patience)
            .inspect(|bytes| self.terminal.process(bytes))
            .map(|bytes| self.output.extend(bytes))
            .is_ok()
    }

    pub fn screen(&self) -> String {
        self.terminal.screen().contents()
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, holds: impl Fn(&Pty) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !holds(self) {
            assert!(Instant::now() < deadline, "waited in vain for {what}:\n{}", self.screen());
            self.receive(Duration::from_millis(20));
        }
    }

    /// Types keys, and waits for text to show.
    #[track_caller]
    pub fn expect(&mut self, keys: &str, text: &str) {
        self.send(keys);
        self.wait_until(text, |pty| pty.screen().contains(text));
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}
