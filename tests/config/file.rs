//! The TOML file.

use std::fs;

use crate::sandbox::Sandbox;

const UPSTREAM: &str = "[upstreams.main]\nbase_url = '$UPSTREAM/v1'\n";

#[tokio::test]
async fn a_mistake_is_refused_with_file_line_and_cause() {
    let mut sandbox = Sandbox::new().await;
    sandbox.set(&["KEY=hush"]);
    sandbox.write("empty.txt", "\r\n");
    sandbox.write("two.txt", "hush\nhush\n");
    // Each follows the two lines of `UPSTREAM`, and is wrong in its last line.
    for (mistake, cause) in [
        ("model = 'hush", "string"),
        ("model = 'a'\nmodel = 'b'", "duplicate key"),
        ("model\u{a0}= 'a'", "has a non-ASCII space"),
        ("model = “a”", "has a curly quote"),
        ("modle = 'a'", "upstreams.main: unknown key `modle`"),
        ("[agent.a]", "unknown key `agent`"),
        ("model = 4", "model: expected a string, found integer"),
        ("max_queued = 0", "must be a whole number from 1"),
        ("api_key = 'sk-hush'", "secrets stay out of this file"),
        ("headers.x-token = 'hush'", "secrets stay out of this file"),
        ("api_key.env = 'UNSET'", "the variable UNSET is not set"),
        ("api_key.env = 'sk-hush'", "named here is not set"),
        ("api_key.file = 'absent.txt'", "cannot use absent.txt"),
        ("api_key.file = 'sk-hush'", "cannot use the file"),
        ("api_key.file = 'empty.txt'", "it is empty"),
        ("api_key.file = 'two.txt'", "must be one line"),
        ("ca_file = 'two.txt'", "must hold PEM certificates"),
        ("headers.Accept = 'a'", "sets this header itself"),
        ("api_version = 'v1'", "is only for Azure"),
        ("[upstreams.b]", "needs a `base_url`"),
        (
            "[upstreams.b]\nbase_url = 'http://a:hush@[::1]'",
            "password",
        ),
        ("[agents.'a b']", "a name is 1 to 64"),
        ("[agents.a]\nupstream = 'mian'", "expected one of main"),
        ("[agents.a]\noptions.stream = true", "`stream` cannot be"),
        ("[agents.a]\noptions = '{hush'", "not valid JSON"),
        ("[agents.a]\ninstructions_file = 'empty.txt'", "is empty"),
        ("[tenants]", "is empty; name a tenant"),
        ("[tenants.a]", "needs keys"),
        (
            "[tenants.a]\nkeys = [{ env = 'KEY' }]\nagents = ['b']",
            "unknown agent `b`",
        ),
        (
            "[tenants]\na.keys = [{ env = 'KEY' }]\nb.keys = [{ file = 'two.txt' }]",
            "an earlier tenant or operator has the same key",
        ),
    ] {
        let text = format!("{UPSTREAM}{mistake}");
        sandbox.configure(&text);
        let printed = sandbox.fails(sandbox.check(), cause).await;
        let place = format!("error: continuo.toml:{}: ", text.lines().count());
        assert!(printed.starts_with(&place), "{mistake}: {printed}");
        assert_eq!(printed.lines().count(), 1, "{printed}");
    }
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let mut sandbox = Sandbox::new().await;
    sandbox.set(&["CONTINUO_CONFIG=continuo.toml"]);
    let unix = sandbox.expand(&format!("{UPSTREAM}\nmodel = 'né'\n"));
    let windows = format!("\u{feff}{}", unix.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [unix.into_bytes(), windows.into_bytes(), utf16] {
        fs::write(sandbox.path("continuo.toml"), bytes).unwrap();
        let check = sandbox.check();
        sandbox.upstream.next().await.admit();
        assert!(sandbox.passes(check).await.ends_with(", model né\n"));
    }

    fs::write(sandbox.path("continuo.toml"), b"# n\xe9").unwrap();
    let cause = "continuo.toml: it is not UTF-8";
    sandbox.fails(sandbox.check(), cause).await;
}

#[tokio::test]
async fn the_manuals_example_gives_the_manuals_report() {
    let manual = include_str!("../../docs/reference/configuration.md")
        .replace("\r\n", "\n")
        .replace("https://api.openai.com", "$UPSTREAM/openai")
        .replace("http://127.0.0.1:8080", "$UPSTREAM");
    let block = |start| manual.rsplit_once(start).unwrap().1.split("```").next();
    let mut sandbox = Sandbox::new().await;
    sandbox.configure(block("```toml\n").unwrap());
    sandbox.write("reviewer.md", "Be brief.");
    sandbox.write("web.keys", "# web\nhush-1\n");
    sandbox.set(&["OPENAI_API_KEY=hush-2", "RESEARCH_KEY=hush-3"]);

    let check = sandbox.check();
    for _ in 0..2 {
        let request = sandbox.upstream.next().await;
        if request.target().starts_with("/openai/") {
            request.answer(401, "");
        } else {
            assert_eq!(request.header("authorization"), None);
            request.admit();
        }
    }
    let report = block("$ continuo check --config continuo.toml\n").unwrap();
    assert_eq!(sandbox.fails(check, "FAILED").await, sandbox.expand(report));
}

#[tokio::test]
async fn paths_are_relative_to_the_file() {
    let mut sandbox = Sandbox::new().await;
    fs::create_dir(sandbox.path("etc")).unwrap();
    let settings = "api_key.file = 'key'\nheaders = { x-team = 'a', x-key = { env = 'KEY' } }";
    sandbox.write("etc/continuo.toml", &format!("{UPSTREAM}{settings}"));
    sandbox.write("etc/key", "hush-1\n");
    sandbox.set(&["CONTINUO_CONFIG=etc/continuo.toml", "KEY=hush-2"]);

    let check = sandbox.check();
    let request = sandbox.upstream.next().await;
    let headers = ["authorization", "x-key", "x-team"].map(|name| request.header(name).unwrap());
    assert_eq!(headers, ["Bearer hush-1", "hush-2", "a"]);
    request.admit();
    sandbox.passes(check).await;
}
