//! `continuo serve` as a child process.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    net::SocketAddr,
    path::PathBuf,
    process::{ExitStatus, Output, Stdio},
    sync::Arc,
    thread,
};

use continuo::{client::Client, simulator::Simulator};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    net::TcpSocket,
    process::{Child, ChildStdout, Command},
};

use super::{Rpc, Storage, calls::in_time, http::Http};

/// How a service is started. It inherits no variable, so no real key or upstream can reach it.
#[derive(Clone)]
pub struct Setup {
    binary: PathBuf,
    variables: BTreeMap<String, String>,
    storage: Option<Storage>,
    /// The working directory.
    folder: Arc<TempDir>,
}

impl Setup {
    /// With no upstream.
    pub fn new() -> Self {
        let setup = Self {
            binary: env!("CARGO_BIN_EXE_continuo").into(),
            variables: BTreeMap::new(),
            storage: None,
            folder: Arc::new(tempfile::tempdir().unwrap()),
        };
        setup.set("log", "debug").set("lease", "2s")
    }

    pub fn on(sim: &Simulator) -> Self {
        Self::new().set("base-url", sim.base_url())
    }

    /// Sets a flag, named without its dashes, through its variable.
    pub fn set(self, flag: &str, value: impl ToString) -> Self {
        let name = format!("CONTINUO_{}", flag.to_uppercase().replace('-', "_"));
        self.env(&name, value)
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.insert(name.to_owned(), value.to_string());
        self
    }

    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn config(self, toml: &str) -> Self {
        self.file("continuo.toml", toml)
            .set("config", "continuo.toml")
    }

    pub fn storage(mut self, storage: Storage) -> Self {
        self.storage = Some(storage);
        self
    }

    /// Runs another binary than the one under test.
    pub fn binary(mut self, path: impl Into<PathBuf>) -> Self {
        self.binary = path.into();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The binary, in this setup's directory and environment.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command
            .args(arguments)
            .env_clear()
            .envs(
                self.storage
                    .iter()
                    .map(|it| ("CONTINUO_STORE", &it.location)),
            )
            .envs(&self.variables)
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    pub async fn start(self) -> Service {
        let mut service = self.spawn().await;
        service.until_listening().await;
        service
    }

    /// Starts the service, and does not wait for it to answer.
    pub async fn spawn(mut self) -> Service {
        if self.storage.is_none() {
            self.storage = Some(Storage::new().await);
        }
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        let mut service = Service {
            setup: self,
            address,
            child: None,
            stdout: None,
            _reservation: cfg!(target_os = "linux").then_some(socket),
        };
        service.spawn();
        service
    }

    /// Expects the service not to start, and returns what it says.
    pub async fn refusal(&self) -> String {
        let mut command = self.command(&["serve"]);
        if !self.variables.contains_key("CONTINUO_LISTEN") {
            command.env("CONTINUO_LISTEN", "127.0.0.1:0");
        }
        let output = in_time("a refusal", command.output()).await.unwrap();
        assert!(!output.status.success());
        String::from_utf8(output.stderr).unwrap()
    }
}

/// A service that keeps its address and its store across restarts. Dropping it kills it.
pub struct Service {
    /// Changes take effect at the next launch.
    pub setup: Setup,
    pub address: SocketAddr,
    child: Option<Child>,
    stdout: Option<Lines<BufReader<ChildStdout>>>,
    /// Keeps other tests off the port while the service is down.
    _reservation: Option<TcpSocket>,
}

impl Service {
    pub async fn on(sim: &Simulator) -> Self {
        Setup::on(sim).start().await
    }

    /// A stock generated client: no retries, and a 4 MiB limit.
    pub fn rpc(&self) -> Rpc {
        Rpc::new(self.address, None)
    }

    pub fn rpc_with_key(&self, key: &str) -> Rpc {
        Rpc::new(self.address, Some(key))
    }

    /// A client of the Responses API that repeats nothing.
    pub fn http(&self) -> Http {
        Http::new(self.address)
    }

    /// The client that retries and resumes.
    pub fn client(&self) -> Client {
        Client::new(self.address.to_string()).unwrap()
    }

    /// Runs a client command against this service.
    pub async fn cli(&self, arguments: &[&str]) -> Output {
        let mut command = self.setup.command(arguments);
        command.env("CONTINUO_SERVER", self.address.to_string());
        in_time("the command", command.output()).await.unwrap()
    }

    pub fn storage(&self) -> Storage {
        self.setup.storage.clone().unwrap()
    }

    /// All that it has logged, across restarts.
    pub fn log(&self) -> String {
        fs::read_to_string(self.log_path()).unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().and_then(Child::id).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
    }

    pub async fn exit(&mut self) -> ExitStatus {
        let mut child = self.child.take().unwrap();
        in_time("the exit", child.wait()).await.unwrap()
    }

    /// `kill -9`.
    pub async fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.exit().await;
    }

    /// SIGTERM, which has to end in a clean exit.
    pub async fn stop(&mut self) {
        self.signal(Signal::TERM);
        let status = self.exit().await;
        assert!(status.success(), "{status}");
    }

    pub async fn crash_and_restart(&mut self) {
        self.kill().await;
        self.launch().await;
    }

    /// Starts a service that is down, and waits until it answers.
    pub async fn launch(&mut self) {
        self.spawn();
        self.until_listening().await;
    }

    /// Starts a service that is down, and does not wait.
    pub fn spawn(&mut self) {
        let mut log = File::options();
        let log = log.create(true).append(true).open(self.log_path());
        let address = self.address.to_string();
        let mut command = self.setup.command(&["serve", "--listen", &address]);
        command.stdout(Stdio::piped()).stderr(log.unwrap());
        let child = self.child.insert(command.spawn().unwrap());
        self.stdout = Some(BufReader::new(child.stdout.take().unwrap()).lines());
    }

    /// The next line on its stdout, or none if it exits without one.
    pub async fn next_line(&mut self) -> Option<String> {
        let line = self.stdout.as_mut().unwrap().next_line();
        in_time("a line on stdout", line).await.unwrap()
    }

    pub async fn until_listening(&mut self) {
        let expected = format!("listening on {}", self.address);
        assert_eq!(self.next_line().await, Some(expected));
    }

    fn log_path(&self) -> PathBuf {
        self.setup.path(&format!("{}.log", self.address.port()))
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let last = &lines[lines.len().saturating_sub(40)..];
            eprintln!("The log of {} ends:\n{}", self.address, last.join("\n"));
        }
    }
}
