//! TLS, mutual TLS, and what it takes to listen beyond loopback.

use std::{fs, time::Duration};

use continuo::{
    client::{Builder, Client},
    simulator::Simulator,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tonic::Code;

use crate::{
    harness::{
        Service, Setup,
        conversation::echo,
        eventually,
        http::{Http, output_text},
    },
    tenants::two_tenants,
};

/// Adds `NAME.crt` and `NAME.key`, and their authority as `NAME.ca`, saved as on Windows.
fn with_certificate(setup: Setup, name: &str) -> Setup {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    (authority.distinguished_name).push(DnType::CommonName, name);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let subject = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let certificate = subject.signed_by(&key, &authority).unwrap();

    let saved = |pem: String| format!("\u{feff}{}\r\n", pem.replace('\n', "\r\n"));
    setup
        .file(&format!("{name}.ca"), saved(authority.pem()))
        .file(&format!("{name}.crt"), saved(certificate.pem()))
        .file(&format!("{name}.key"), saved(key.serialize_pem()))
}

fn with_tls(setup: Setup) -> Setup {
    let setup = with_certificate(setup, "server");
    setup
        .set("tls-cert", "server.crt")
        .set("tls-key", "server.key")
}

fn with_mutual_tls(setup: Setup) -> Setup {
    with_certificate(with_tls(setup), "client").set("tls-client-ca", "client.ca")
}

fn plain(service: &Service) -> Builder {
    let builder = Client::builder(service.address.to_string());
    builder
        .connect_for(Duration::ZERO)
        .retry_for(Duration::ZERO)
}

fn trusting(service: &Service) -> Builder {
    plain(service).ca_file(service.setup.path("server.ca"))
}

fn identified(service: &Service, name: &str) -> Builder {
    let path = |kind| service.setup.path(&format!("{name}.{kind}"));
    trusting(service).identity_files(path("crt"), path("key"))
}

async fn ask(builder: Builder) -> Result<String, continuo::client::Error> {
    Ok(builder.build().unwrap().run("Hi").await?.text().to_owned())
}

#[tokio::test]
async fn tls_serves_those_who_speak_it() {
    let sim = Simulator::start(echo()).await.unwrap();
    let service = with_tls(Setup::on(&sim)).start().await;

    assert!(ask(plain(&service)).await.is_err());
    assert_eq!(sim.counts().calls, 0);
    assert_eq!(ask(trusting(&service)).await.unwrap(), "re: Hi");
    let output = service.cli(&["run", "Hi", "--ca-cert", "server.ca"]).await;
    assert_eq!(output.stdout, b"re: Hi");

    let authority = fs::read_to_string(service.setup.path("server.ca")).unwrap();
    let authority =
        reqwest::Certificate::from_pem(authority.trim_start_matches('\u{feff}').as_bytes());
    let http = Http::over(
        format!("https://{}/v1", service.address),
        [authority.unwrap()],
    );
    // A handshake that stalls holds up no other.
    let _silent = TcpStream::connect(service.address).await.unwrap();
    assert_eq!(
        output_text(&http.create(json!({"input": "Hi"})).await),
        "re: Hi"
    );
}

#[tokio::test]
async fn mutual_tls_takes_the_right_authority_and_a_tenant_still_needs_its_key() {
    let sim = Simulator::start(echo()).await.unwrap();
    let setup = with_mutual_tls(two_tenants(&sim, ""));
    let service = with_certificate(setup, "stranger").start().await;

    for builder in [trusting(&service), identified(&service, "stranger")] {
        assert!(ask(builder.api_key("ann")).await.is_err());
    }
    let known = identified(&service, "client");
    let keyless = ask(known.clone()).await.unwrap_err();
    assert_eq!(keyless.code(), Some(Code::Unauthenticated));
    assert_eq!(sim.counts().calls, 0);
    assert_eq!(ask(known.api_key("ann")).await.unwrap(), "re: Hi");
}

#[tokio::test]
async fn a_failed_handshake_ends_with_an_alert() {
    const ALERT: u8 = 21;
    let sim = Simulator::start(echo()).await.unwrap();
    let service = with_tls(Setup::on(&sim)).start().await;

    let mut socket = TcpStream::connect(service.address).await.unwrap();
    let empty_hello = [22, 3, 1, 0, 4, 1, 0, 0, 0];
    socket.write_all(&empty_hello).await.unwrap();
    assert_eq!(socket.read_u8().await.unwrap(), ALERT);
}

#[tokio::test]
async fn unusable_tls_files_stop_the_start_and_are_not_quoted() {
    let sim = Simulator::start(echo()).await.unwrap();
    let good = with_mutual_tls(Setup::on(&sim)).file("empty.pem", "");
    let key = fs::read_to_string(good.path("server.key")).unwrap();

    for (flag, file, named) in [
        ("tls-cert", "missing.pem", "missing.pem"),
        ("tls-cert", "server.key", "--tls-cert"),
        ("tls-key", "client.key", "--tls-key"),
        ("tls-client-ca", "empty.pem", "--tls-client-ca"),
    ] {
        let error = good.clone().set(flag, file).refusal().await;
        assert!(error.contains(named), "{flag}: {error}");
        assert!(!error.contains(key.lines().nth(1).unwrap()));
    }
}

/// The port is taken, so a service that gets past the guard still opens nothing to the network.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn listening_beyond_loopback_takes_authentication_or_consent() {
    let sim = Simulator::start(echo()).await.unwrap();
    let everywhere = format!("0.0.0.0:{}", sim.address().port());
    let open = || Setup::on(&sim);

    for (setup, is_allowed) in [
        (open(), false),
        (with_tls(open()), false),
        (open().set("allow-unauthenticated", false), false),
        (open().set("allow-unauthenticated", true), true),
        (two_tenants(&sim, ""), true),
        (with_mutual_tls(open()), true),
    ] {
        let error = setup.set("listen", &everywhere).refusal().await;
        let expected = match is_allowed {
            true => "cannot listen on",
            false => "--allow-unauthenticated",
        };
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn renewed_files_are_taken_and_unusable_ones_are_not() {
    let sim = Simulator::start(echo()).await.unwrap();
    let service = with_tls(Setup::on(&sim)).start().await;
    let setup = &service.setup;
    fs::copy(setup.path("server.ca"), setup.path("old.ca")).unwrap();
    let trusting_old = || plain(&service).ca_file(setup.path("old.ca"));

    fs::write(setup.path("server.key"), "half written").unwrap();
    let is_noticed = async || {
        assert_eq!(ask(trusting_old()).await.unwrap(), "re: Hi");
        service.log().contains("keeping the earlier TLS files")
    };
    eventually("a warning", is_noticed).await;

    with_certificate(setup.clone(), "server");
    eventually("the renewal", async || {
        ask(trusting(&service)).await.is_ok()
    })
    .await;
    assert!(ask(trusting_old()).await.is_err());
}
