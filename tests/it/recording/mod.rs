//! `runlane record`. On this machine it runs with no privilege, and so sees only the commands that it starts.

mod commands;
mod driven;
mod fleet;
mod guest;
mod invisible;
mod programs;
mod runtimes;
mod sampling;
mod scenes;
mod waits;

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use crate::harness::{File, RUNLANE, project};

const NOBODY: &str = "65534";

impl File {
    /// An empty folder with a copy of the program, in which anyone may record.
    fn studio() -> File {
        let file = File::new("");
        std::fs::remove_file(&file.path).unwrap();
        std::fs::set_permissions(file.folder.path(), std::fs::Permissions::from_mode(0o777)).unwrap();
        // Were this process to write it, a child of another test could hold it open as it is run.
        assert!(Command::new("cp").arg(RUNLANE).arg(file.beside("runlane")).status().unwrap().success());
        file
    }

    /// The same, with `shapes.c` built as `shapes`.
    fn with_shapes(flags: &str) -> File {
        let file = File::studio();
        std::fs::copy(project("tests/fixtures/recording/shapes.c"), file.beside("shapes.c")).unwrap();
        let (code, _, messages) = file.shell(&format!(
            "cc -O2 -g -pthread {flags} -c shapes.c && cc -pthread {flags} shapes.o -o shapes"
        ));
        assert_eq!(code, 0, "{messages}");
        file
    }

    /// The same, with `waits.c` built as `waits`, and `container`, which runs a command with perf_event_open forbidden.
    fn with_waits() -> File {
        let file = File::studio();
        for name in ["waits.c", "container.c"] {
            std::fs::copy(project("tests/fixtures/recording").join(name), file.beside(name)).unwrap();
        }
        let (code, _, messages) =
            file.shell("cc -O1 -g -pthread waits.c -o waits && cc container.c -o container");
        assert_eq!(code, 0, "{messages}");
        file
    }

    /// Runs a script that must succeed, and returns its output and its messages.
    fn script(&self, script: &str) -> (String, String) {
        let (code, printed, messages) = self.shell(script);
        assert_eq!(code, 0, "{script}: {messages}");
        (printed, messages)
    }

    /// Runs a recorder whose command never ends, and kills both once the recording is over. Returns the messages.
    fn record_hung_command(&self, recorder: &str) -> String {
        let script = format!(
            "set -m; : >messages; {recorder} 2>messages &
            while kill -0 $! && ! grep -q 'the command goes on' messages; do sleep 0.05; done
            kill -KILL -$!; cat messages"
        );
        self.script(&script).0
    }

    /// What runs a script there as an ordinary user.
    fn ordinary_shell(&self, script: &str) -> Vec<String> {
        let is_root = self.folder.path().metadata().unwrap().uid() == 0;
        let lowering = ["setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"]
            .into_iter()
            .filter(|_| is_root);
        let clean =
            ["env", "-i", "HOME=.", "TERM=xterm-256color", "PATH=.:/usr/bin:/bin", "bash", "-c", script];
        lowering.chain(clean).map(str::to_owned).collect()
    }

    /// The exit code, the output and the messages.
    fn shell(&self, script: &str) -> (i32, String, String) {
        let words = self.ordinary_shell(script);
        let output =
            Command::new(&words[0]).args(&words[1..]).current_dir(self.folder.path()).output().unwrap();
        let [printed, messages] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        (output.status.code().unwrap(), printed, messages)
    }
}
