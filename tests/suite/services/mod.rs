//! Connectors and monitoring against the real services, each started on loopback by `bench/services.py`.

mod browser;
mod cluster;
mod kafka;
mod nginx;
mod orders;
mod page;
mod postgres;
mod prometheus;
mod rabbitmq;

use crate::support::*;
use rustix::process::{Pid, Signal, kill_process_group};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

pub struct Service {
    kind: &'static str,
    folder: Folder,
    ports: [u16; 4],
    child: Option<Child>,
}

impl Service {
    fn new(kind: &'static str) -> Self {
        Self::on(kind, [(); 4].map(|()| free_port()))
    }

    fn on(kind: &'static str, ports: [u16; 4]) -> Self {
        let mut service = Self { kind, folder: Folder::new(""), ports, child: None };
        service.start();
        service
    }

    /// One of its files, as a TOML string.
    fn file(&self, name: &str) -> String {
        format!("'{}'", self.folder.path("service").join(name).display())
    }

    fn start(&mut self) {
        let log = std::fs::File::create(self.folder.path("log")).unwrap();
        let mut command = Command::new("python3");
        command.arg(here("bench/services.py")).arg(self.kind).arg(self.folder.path("service"));
        command.args(self.ports.map(|port| port.to_string())).stdout(log.try_clone().unwrap()).stderr(log);
        // A broker that lives for a minute spends much of that in the optimizing compiler and the verifier.
        let java_options = "-XX:TieredStopAtLevel=1 -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote";
        command.env("JAVA_TOOL_OPTIONS", java_options);
        let mut child = command.process_group(0).spawn().unwrap();
        eventually("the service listens", || {
            let said = || std::fs::read_to_string(self.folder.path("log")).unwrap();
            assert!(child.try_wait().unwrap().is_none(), "{} ended: {}", self.kind, said());
            let mut ports = self.ports.iter().take(if self.kind == "rabbitmq" { 2 } else { 1 });
            ports.all(|&port| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()).then_some(())
        });
        self.child = Some(child);
        if self.kind == "postgres" {
            eventually("PostgreSQL has recovered", || self.try_sql("SELECT").status.success().then_some(()));
        }
    }

    /// PostgreSQL's processes are not one group. On SIGQUIT they all end at once, and it recovers as after a crash.
    fn kill(&mut self) {
        let Some(mut child) = self.child.take() else { return };
        let signal = if self.kind == "postgres" { Signal::QUIT } else { Signal::KILL };
        kill_process_group(Pid::from_child(&child), signal).unwrap();
        child.wait().unwrap();
    }

    fn restart(&mut self) {
        self.kill();
        self.start();
    }

    /// Runs a client on `input`.
    fn client(&self, program: &str, arguments: &[&str], input: &str) -> Ran {
        let input: Stdio = std::fs::File::open(self.folder.write("input", input)).unwrap().into();
        Command::new(program).args(arguments).stdin(input).output().unwrap().into()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.kill();
    }
}

fn pause(rng: &mut fastrand::Rng, most_millis: u64) {
    std::thread::sleep(std::time::Duration::from_millis(rng.u64(..most_millis)));
}
