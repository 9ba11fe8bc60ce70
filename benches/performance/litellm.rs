//! The LiteLLM proxy as a plain gateway: one worker, no database, no cache and no retries.

use std::{fs, net::SocketAddr, process::Stdio};

use continuo::simulator::Simulator;
use serde_json::json;
use tempfile::TempDir;
use tokio::{
    net::{TcpListener, TcpStream},
    process::{Child, Command},
};

use crate::harness::{LITELLM_OFFLINE, eventually};

pub struct Proxy {
    pub address: SocketAddr,
    pub child: Child,
    _folder: TempDir,
}

impl Proxy {
    pub async fn start(sim: &Simulator) -> Self {
        let folder = tempfile::tempdir().unwrap();
        // The proxy looks the model's name up to learn that it streams.
        let route =
            json!({"model": "openai/gpt-4o", "api_base": sim.base_url(), "api_key": "unused"});
        let config = json!({"model_list": [{"model_name": "simulated", "litellm_params": route}]});
        fs::write(folder.path().join("config.yaml"), config.to_string()).unwrap();
        let address = TcpListener::bind("127.0.0.1:0")
            .await
            .unwrap()
            .local_addr()
            .unwrap();
        let child = Command::new("litellm")
            .args([
                "--config",
                "config.yaml",
                "--host",
                "127.0.0.1",
                "--num_workers",
                "1",
            ])
            .args(["--port", &address.port().to_string()])
            .envs(LITELLM_OFFLINE)
            .env("LITELLM_LOG", "ERROR")
            // It listens on loopback, and like the others checks no key.
            .env(
                "LITELLM_DANGEROUSLY_PERMIT_WEAK_OR_UNSET_MASTER_KEY",
                "true",
            )
            .current_dir(&folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .expect("litellm on PATH");
        eventually("LiteLLM", async || {
            TcpStream::connect(address).await.is_ok()
        })
        .await;
        Self {
            address,
            child,
            _folder: folder,
        }
    }
}
