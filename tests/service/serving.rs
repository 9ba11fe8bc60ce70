//! Starting `continuo serve`, and what it offers beside the API.

use std::net::SocketAddr;

use continuo::{
    pb::{self, RunState},
    simulator::{Reply, Script, Simulator},
};
use prost::Message;
use prost_types::FileDescriptorProto;
use tonic::{
    Code,
    transport::{Channel, Endpoint},
};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

use crate::{
    harness::Setup,
    rig::{HALFWAY, Rig, halting},
};

fn channel(address: SocketAddr) -> Channel {
    let endpoint = Endpoint::new(format!("http://{address}")).unwrap();
    endpoint.connect_lazy()
}

pub async fn is_serving(address: SocketAddr, name: &str) -> bool {
    let service = name.to_owned();
    let mut health = HealthClient::new(channel(address));
    let answer = health.check(HealthCheckRequest { service }).await;
    answer.unwrap().into_inner().status() == ServingStatus::Serving
}

async fn reflect(address: SocketAddr, question: MessageRequest) -> MessageResponse {
    let questions = tokio_stream::once(ServerReflectionRequest {
        host: String::new(),
        message_request: Some(question),
    });
    let mut client = ServerReflectionClient::new(channel(address));
    let answers = client.server_reflection_info(questions).await;
    let answer = answers.unwrap().into_inner().message().await.unwrap();
    answer.unwrap().message_response.unwrap()
}

#[track_caller]
fn assert_one_line(refusal: &str, cause: &str) {
    assert_eq!(refusal.lines().count(), 1, "{refusal}");
    assert!(refusal.contains(cause), "{refusal}");
}

#[tokio::test]
async fn it_is_alive_and_ready_whatever_the_upstream_does() {
    let Rig { sim, service } = Rig::new(Reply::new()).await;
    drop(sim);
    for name in ["", "continuo.v1.RunService", "liveness"] {
        assert!(is_serving(service.address, name).await, "{name}");
    }
}

#[tokio::test]
async fn reflection_describes_the_api_and_its_error_details() {
    let rig = Rig::new(Reply::new()).await;
    let list = MessageRequest::ListServices(String::new());
    let MessageResponse::ListServicesResponse(list) = reflect(rig.service.address, list).await
    else {
        panic!("no list of services");
    };
    let names: Vec<_> = list.service.iter().map(|it| it.name.as_str()).collect();
    assert!(names.contains(&"continuo.v1.RunService"), "{names:?}");
    assert!(names.contains(&"grpc.health.v1.Health"), "{names:?}");

    for symbol in ["continuo.v1.StartRunRequest", "google.rpc.ErrorInfo"] {
        let question = MessageRequest::FileContainingSymbol(symbol.into());
        let answer = reflect(rig.service.address, question).await;
        let MessageResponse::FileDescriptorResponse(files) = answer else {
            panic!("no file for {symbol}");
        };
        let file = FileDescriptorProto::decode(&*files.file_descriptor_proto[0]).unwrap();
        assert!(symbol.starts_with(file.package()));
    }
}

#[tokio::test]
async fn a_key_may_end_in_a_newline_and_a_url_in_a_slash() {
    let script = Script::from(Reply::words(5)).api_key("sk-test-key");
    let sim = Simulator::start(script).await.unwrap();
    let setup = Setup::new()
        .env("OPENAI_API_KEY", "sk-test-key\n")
        .env("OPENAI_BASE_URL", sim.base_url() + "/")
        .set("model", "small");
    let service = setup.start().await;

    let (run, _) = service.rpc().run("Hello").await;
    assert_eq!(run.state(), RunState::Completed);
    assert_eq!(run.model, "small");
    assert_eq!(sim.calls()[0].path, "/v1/responses");
}

#[tokio::test]
async fn without_an_upstream_it_says_what_to_set_and_makes_no_store() {
    let setup = Setup::new();
    assert_one_line(&setup.refusal().await, "set OPENAI_API_KEY");
    assert!(!setup.path("continuo-data").exists());
}

#[tokio::test]
async fn a_second_process_on_a_store_is_refused_and_harms_nothing() {
    let mut rig = Rig::on_sled(halting(), &[]).await;
    let (run, head) = rig.start_halfway("Hello").await;

    assert_one_line(&rig.service.setup.refusal().await, "another process");

    rig.service.crash_and_restart().await;
    rig.sim.open(HALFWAY);
    rig.resumes_whole(&run, &head).await;
}

#[tokio::test]
async fn a_folder_that_cannot_be_written_or_is_not_a_store_is_refused() {
    let sim = Simulator::start(Reply::new()).await.unwrap();
    let setup = Setup::on(&sim).file("notes.txt", "mine");
    // Unlike a folder's mode, this stops root too.
    let below_a_file = setup.clone().set("store", "notes.txt/store");
    assert_one_line(&below_a_file.refusal().await, "notes.txt/store");

    let occupied = setup.clone().set("store", ".");
    assert_one_line(&occupied.refusal().await, "holds other files");
    assert_eq!(setup.path(".").read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let sim = Simulator::start(Reply::new()).await.unwrap();
    let refusal = Setup::on(&sim).set("listen", sim.address()).refusal().await;
    assert_one_line(&refusal, &format!("cannot listen on {}", sim.address()));
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{collections::HashSet, fs, path::PathBuf, process::Stdio};

    use tokio::{
        io::{AsyncBufReadExt, BufReader},
        process::Command,
    };

    use super::*;
    use crate::harness::in_time;

    /// The TCP ports on which a process listens, and the UDP ports that it has bound.
    fn open_ports(pid: u32) -> Vec<u16> {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
        let files: HashSet<_> = descriptors
            .filter_map(|entry| fs::read_link(entry.unwrap().path()).ok())
            .collect();
        let mut ports = HashSet::new();
        for (table, open) in [("tcp", "0A"), ("tcp6", "0A"), ("udp", "07"), ("udp6", "07")] {
            let table = fs::read_to_string(format!("/proc/{pid}/net/{table}"));
            for row in table.unwrap_or_default().lines().skip(1) {
                let row: Vec<_> = row.split_whitespace().collect();
                let socket = PathBuf::from(format!("socket:[{}]", row[9]));
                if row[3] == open && files.contains(&socket) {
                    let (_, port) = row[1].split_once(':').unwrap();
                    ports.insert(u16::from_str_radix(port, 16).unwrap());
                }
            }
        }
        ports.into_iter().collect()
    }

    #[tokio::test]
    async fn it_opens_no_port_but_the_one_it_is_given() {
        let rig = Rig::new(Reply::words(5)).await;
        rig.run_whole("Hello").await;
        assert_eq!(open_ports(rig.service.pid()), [rig.service.address.port()]);
    }

    #[tokio::test]
    async fn the_open_file_limit_is_raised_and_named_if_it_is_still_too_low() {
        let sim = Simulator::start(Reply::new()).await.unwrap();
        let folder = tempfile::tempdir().unwrap();
        let script = r#"ulimit -Sn 128; ulimit -Hn 512; exec "$0" serve --listen 127.0.0.1:0"#;
        let mut service = Command::new("/bin/sh")
            .args(["-c", script, env!("CARGO_BIN_EXE_continuo")])
            .env_clear()
            .env("CONTINUO_BASE_URL", sim.base_url())
            .env("CONTINUO_LOG", "warn")
            .current_dir(folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();

        let mut log = BufReader::new(service.stderr.take().unwrap()).lines();
        let line = in_time("a warning", log.next_line()).await;
        let line = line.unwrap().unwrap();
        assert!(line.contains("open-file limit is 512"), "{line}");
    }
}

#[tokio::test]
async fn an_empty_variable_is_unset() {
    let sim = Simulator::start(Reply::text("fine")).await.unwrap();
    let mut setup = Setup::new().env("OPENAI_BASE_URL", sim.base_url());
    let mut names = std::collections::BTreeSet::new();
    for command in ["serve", "run"] {
        let help = setup
            .command(&[command, "--help"])
            .output()
            .await
            .unwrap()
            .stdout;
        let help = String::from_utf8(help).unwrap();
        let words = help.split(|c: char| !c.is_ascii_uppercase() && c != '_');
        names.extend(
            words
                .filter(|it| it.starts_with("CONTINUO_"))
                .map(str::to_owned),
        );
    }
    assert!(names.len() > 25, "{names:?}");
    for (name, blank) in names.iter().zip(["", " "].into_iter().cycle()) {
        setup = setup.env(name, blank);
    }

    let service = setup.start().await;
    let output = service.cli(&["run", "Hi"]).await;
    assert_eq!(output.stdout, b"fine", "{output:?}");
    assert!(service.setup.path("continuo-data/db").exists());
}

#[tokio::test]
async fn a_request_may_be_compressed_and_its_limit_holds_for_what_comes_out() {
    let sim = Simulator::start(Reply::text("fine")).await.unwrap();
    let service = Setup::on(&sim).start().await;
    let gzip = tonic::codec::CompressionEncoding::Gzip;
    let mut client = (*service.rpc()).clone().send_compressed(gzip);
    let mut start = async |size| {
        client
            .start_run(pb::StartRunRequest::from("x".repeat(size)))
            .await
    };

    let run = start(2 << 20).await.unwrap().into_inner().run.unwrap();
    assert_eq!(service.rpc().outcome(&run.id).await.1.text, "fine");
    assert_eq!(
        start(129 << 20).await.unwrap_err().code(),
        Code::ResourceExhausted
    );
}
