//! A server as a child process.

use std::{
    env,
    fs::{self, File},
    net::{SocketAddr, TcpListener},
    process::Stdio,
    thread,
};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::harness::eventually;

pub fn model_file() -> String {
    env::var("CONTINUO_TEST_MODEL").expect("CONTINUO_TEST_MODEL")
}

/// A program with a port and a home folder of its own. Dropping it kills it, and its children.
pub struct Program {
    pub address: SocketAddr,
    home: TempDir,
    child: Option<Child>,
    killed: Option<Child>,
}

impl Program {
    pub fn new() -> Self {
        Self {
            address: TcpListener::bind("127.0.0.1:0")
                .unwrap()
                .local_addr()
                .unwrap(),
            home: tempfile::tempdir().unwrap(),
            child: None,
            killed: None,
        }
    }

    pub fn base_url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.home.path().join(name), text).unwrap();
    }

    /// A command in its folder, which inherits no key and no proxy.
    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap())
            .env("HOME", self.home.path())
            .current_dir(self.home.path())
            .stdin(Stdio::null());
        command
    }

    /// Starts it, and waits until it answers at `health_path`.
    pub async fn start(&mut self, command: &mut Command, health_path: &str) {
        // One that was killed holds the port until it has gone.
        if let Some(killed) = &mut self.killed {
            killed.wait().await.unwrap();
        }
        let log = File::create(self.home.path().join("log")).unwrap();
        let command = command
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .process_group(0);
        let spawned = command
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let child = self.child.insert(spawned);
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let url = format!("http://{}{health_path}", self.address);
        eventually("the server to answer", async || {
            assert!(child.try_wait().unwrap().is_none(), "the server has exited");
            client
                .get(&url)
                .send()
                .await
                .is_ok_and(|it| it.status().is_success())
        })
        .await;
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.killed = self.child.take();
        let pid = (self.killed.as_ref()).and_then(|child| Pid::from_raw(child.id()? as i32));
        if let Some(pid) = pid {
            kill_process_group(pid, Signal::KILL).unwrap();
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = fs::read_to_string(self.home.path().join("log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "The server's log ends:\n{}",
                lines[lines.len().saturating_sub(30)..].join("\n")
            );
        }
    }
}
