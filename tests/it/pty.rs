//! The real binary in a pseudo-terminal.

use std::io::{Read, Write};
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

pub struct Pty {
    pub child: Box<dyn Child + Send + Sync>,
    pub terminal: vt100::Parser,
    keyboard: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
    _master: Box<dyn MasterPty + Send>,
}

impl Pty {
    /// Runs `runetap` in a folder, which also takes its notebook.
    pub fn start(folder: &Path, args: &[&str], (cols, rows): (u16, u16)) -> Self {
        let pair = native_pty_system()
            .openpty(PtySize {
                rows,
                cols,
                ..PtySize::default()
            })
            .unwrap();
        let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_runetap"));
        command.args(args);
        command.cwd(folder);
        command.env("RUNETAP_NOTEBOOK", folder.join("variables.json"));
        let child = pair.slave.spawn_command(command).unwrap();
        let (sender, output) = mpsc::channel();
        let mut reader = pair.master.try_clone_reader().unwrap();
        let mut buffer = vec![0; 1 << 16];
        std::thread::spawn(move || {
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                let _ = sender.send(buffer[..count].to_vec());
            }
        });
        let terminal = vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0);
        let keyboard = pair.master.take_writer().unwrap();
        Self {
            child,
            terminal,
            keyboard,
            output,
            _master: pair.master,
        }
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn wait_until(&mut self, shows: impl Fn(&vt100::Screen) -> bool) {
        while !shows(self.terminal.screen()) {
            let bytes = self.output.recv_timeout(Duration::from_secs(120));
            self.terminal.process(
                &bytes.unwrap_or_else(|_| {
                    panic!("it stays at:\n{}", self.terminal.screen().contents())
                }),
            );
        }
    }

    /// Takes in all that is written within a time.
    pub fn drain(&mut self, time: Duration) {
        std::thread::sleep(time);
        self.output
            .try_iter()
            .for_each(|bytes| self.terminal.process(&bytes));
    }

    pub fn wait_for(&mut self, text: &str) {
        self.wait_until(|screen| screen.contents().contains(text));
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = self.child.kill();
        }
    }
}
