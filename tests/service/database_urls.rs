//! The URLs that managed services hand out, their TLS settings, and PgBouncer.

use std::{env, fs, net::SocketAddr, os::unix::fs::PermissionsExt, process::Stdio};

use continuo::simulator::{Reply, Simulator};
use tokio::{
    net::{TcpListener, TcpStream},
    process::Command,
};
use url::Url;

use crate::{
    harness::{Setup, Storage, eventually},
    rig::each,
};

async fn serves(setup: Setup) {
    let service = setup.start().await;
    assert_eq!(service.rpc().run("Hello.").await.1.text, "fine");
}

fn address_of(url: &Url) -> SocketAddr {
    url.socket_addrs(|| None).unwrap()[0]
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_servers_certificate_is_checked_whenever_the_url_gives_cause() {
    let sim = Simulator::start(Reply::text("fine")).await.unwrap();
    let right = env::var("CONTINUO_TEST_POSTGRES_CERT").unwrap();
    let wrong = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let setup = Setup::on(&sim).file("wrong.pem", wrong.cert.pem());
    let with = async |parameters: &str| {
        let url = format!("{}&{parameters}\n", Storage::postgres().await.location);
        setup.clone().set("store", url)
    };

    let by_system = [
        "sslmode=verify-full",
        "sslrootcert=system",
        "sslmode=require&channel_binding=require",
    ];
    let by_file = ["prefer", "require", "verify-ca", "verify-full"];
    each(by_system, async |parameters| {
        let setup = with(parameters).await;
        let refusal = setup.refusal().await;
        assert!(refusal.contains("certificate"), "{parameters}: {refusal}");
        serves(setup.env("SSL_CERT_FILE", &right)).await;
    })
    .await;
    each(by_file, async |mode| {
        let refusal = with(&format!("sslmode={mode}&sslrootcert=wrong.pem"))
            .await
            .refusal()
            .await;
        assert!(refusal.contains("certificate"), "{mode}: {refusal}");
        serves(with(&format!("sslmode={mode}&sslrootcert={right}")).await).await;
    })
    .await;
    serves(with("sslmode=require&channel_binding=prefer").await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn of_several_hosts_the_one_that_answers_is_used() {
    let sim = Simulator::start(Reply::text("fine")).await.unwrap();
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let silent = silent
        .local_addr()
        .map(|address| (silent, address))
        .unwrap();
    let url = Storage::postgres().await.location
        + "&target_session_attrs=read-write&connect_timeout=3600";
    serves(Setup::on(&sim).set("store", url.replacen('@', &format!("@{},", silent.1), 1))).await;

    let url = format!("postgres://me@{}/db?connect_timeout=1", silent.1);
    let refusal = Setup::on(&sim).set("store", url).refusal().await;
    assert!(refusal.contains("does not answer"), "{refusal}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_read_only_server_is_refused() {
    let sim = Simulator::start(Reply::new()).await.unwrap();
    let url = Storage::postgres().await.location + "&options[default_transaction_read_only]=on";
    let refusal = Setup::on(&sim).set("store", url).refusal().await;
    assert!(refusal.contains("read-only"), "{refusal}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL, and pgbouncer on PATH"]
async fn it_works_behind_a_default_pgbouncer() {
    let sim = Simulator::start(Reply::text("fine")).await.unwrap();
    let mut url = Url::parse(&Storage::postgres().await.location).unwrap();
    let server_port = address_of(&url).port();
    let port = TcpListener::bind("127.0.0.1:0")
        .await
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    url.set_port(Some(port)).unwrap();

    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
    let settings = format!(
        "[databases]\n* = host=127.0.0.1 port={server_port} user=continuo\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
    );
    fs::write(folder.path().join("pgbouncer.ini"), settings).unwrap();
    let mut command = Command::new("pgbouncer");
    // It refuses to run as root.
    if rustix::process::geteuid().is_root() {
        command.args(["--user", "nobody"]);
    }
    let command = command
        .arg(folder.path().join("pgbouncer.ini"))
        .stderr(Stdio::null());
    let _pgbouncer = command.kill_on_drop(true).spawn().unwrap();
    eventually("PgBouncer", async || {
        TcpStream::connect(address_of(&url)).await.is_ok()
    })
    .await;

    // The second start gets the server connections that the first has left.
    serves(Setup::on(&sim).set("store", &url)).await;
    serves(Setup::on(&sim).set("store", &url)).await;
}

#[tokio::test]
async fn a_bad_url_is_refused_without_its_password() {
    let sim = Simulator::start(Reply::new()).await.unwrap();
    // Bound, so that nobody else has the port, and not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();

    for (url, cause) in [
        (format!("postgres://me:hunter2@{address}/db"), "refused"),
        (
            "postgres://me:hunter2@127.0.0.1:port/db".into(),
            "URL is not valid",
        ),
        (format!("mysql://me:hunter2@{address}/db"), "no other kind"),
        ("host=db password=hunter2".into(), "no other kind"),
        (
            format!("postgres://me@{address}/db?sslpassword=hunter2"),
            "\"sslpassword\"",
        ),
        (
            format!("postgres://me@{address}/db?target_session_attrs=standby"),
            "has to write",
        ),
        (
            format!("postgres://me@{address}/db?connect_timeout=hunter2"),
            "number of seconds",
        ),
        (
            format!("postgres://me@{address}/db?ssl_mode=verify-full"),
            "\"ssl_mode\"",
        ),
    ] {
        let setup = Setup::on(&sim).set("store", url);
        let help = setup.command(&["serve", "--help"]).output().await.unwrap();
        let said = setup.refusal().await + str::from_utf8(&help.stdout).unwrap();
        assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
    }
}
