"""What each page needs set up, and its exceptions to the defaults. README.md explains them."""

from blocks import Command, Elsewhere, Impossible, NoExample, Page, Run

SIMULATOR = "http://127.0.0.1:8080"
ANSWERS = Command(prints="This is a simulated answer...")
NEEDS_INPUT = Command(status=6)
KEPT = "continuo list | grep completed"
CLUSTER = "it needs a live cluster"
NUGET = "it needs packages from NuGet"
# Without sampling, the model gives the same answer each time.
MODEL = """
cp --symbolic-link "$CONTINUO_TEST_MODEL" model.gguf
LLAMA_ARG_CTX_SIZE=2048; LLAMA_ARG_N_PREDICT=200; LLAMA_ARG_TOP_K=1; LLAMA_OFFLINE=1
"""
REPOSITORY = """
git init --quiet .
git config user.name Ada; git config user.email ada@example.com
echo one > notes; git add notes; git commit --quiet --message Start; echo two >> notes
"""
TRAVEL = """
echo '[agents.travel]
options.tools = [{ type = "function", name = "weather" }]' > continuo.toml
CONTINUO_CONFIG=continuo.toml
"""
COAT = """
[[rules]]
when = "coat"
[[rules.replies]]
[[rules.replies.output]]
function_call = { name = "weather", arguments = '{"city":"Oslo"}', call_id = "call_1" }
"""
# Each selector's metric is served, with the labels that the query names.
QUERY = r"""
continuo run Hello
series=$(curl -sf http://127.0.0.1:9464/metrics | grep "^$(grep -oP '\w+(?=[{[])' "$BLOCK"){")
labels=$(grep -oP '(?<=by \()[^)]+' "$BLOCK" | tr , ' ')
for label in $labels; do grep "[{,]$label=" <<< "$series"; done
"""


def in_conformance(guide):
    return Elsewhere("clients/conformance/test_examples.py", f'"{guide}"')


def in_rust(suite, page):
    return Elsewhere(suite, f'include_str!("../../docs/{page}")')


def has_runs(count, flags=""):
    return f"[[ $(continuo list --json {flags} | wc -l) == {count} ]]"


TABLE = {
    "README.md": Page(
        blocks={
            "cargo run -- demo": Elsewhere(".ci/run", '"$CONTINUO_TEST_BINARY" demo'),
            "import openai": Elsewhere("tests/sdks/python/test_docs.py", '"README.md"'),
        },
        commands={"continuo stream": ANSWERS},
    ),
    "docs/guides/agent-framework.md": Page(
        script="replies = [{ output = [{ text = 'Every word, once.' }] }]",
        blocks={
            "```python": in_conformance("agent-framework"),
            "export OPENAI_BASE_URL": NoExample("two settings"),
            "```csharp": Impossible(NUGET, by='grep -F localhost:50051/v1 "$BLOCK"'),
        },
        commands={"dotnet run": Command(prints="Every word, once.")},
    ),
    "docs/guides/agents.md": Page(
        setup=REPOSITORY + "echo 'Be brief.' > reviewer.md",
        blocks={
            "fallbacks": Run(
                lacks="".join(
                    f"[upstreams.{name}]\nbase_url = '{SIMULATOR}/v1'\n"
                    for name in ("default", "azure", "openai", "local")
                )
            )
        },
        commands={"continuo agents": Command(prints="reviewer ...gpt-5.5"), "--agent": ANSWERS},
    ),
    "docs/guides/batch.md": Page(
        blocks={"```python": in_conformance("batch")},
        commands={"batch.py": Command(prints='{"completed": 2, "failed": 0, "runs": 2, ...')},
    ),
    "docs/guides/chat.md": Page(
        script="replies = [{ output = [{ text = 'Once.' }] }]",
        blocks={"```python": in_conformance("chat")},
        commands={"/runs/": Command(prints='data: "Once."\nevent: end\ndata: "COMPLETED"')},
    ),
    "docs/guides/clients.md": Page(
        blocks={
            "dotnet add": Impossible(NUGET),
            "```xml": Impossible(NUGET, by='ls "$ROOT/$(grep -oP \'[^"]+\\.proto\' "$BLOCK")"'),
            "```csharp": Impossible(
                NUGET,
                by=r"""
                names=$(grep -oP '(?<=client\.)\w+Run|(?<=new )\w+Request' "$BLOCK")
                for name in $names; do grep -w "$name" "$ROOT"/proto/continuo/v1/*.proto; done
                """,
            ),
        }
    ),
    "docs/guides/local-models.md": Page(
        setup=MODEL,
        swaps={"127.0.0.1:8000": "127.0.0.1:8080"},
        commands={"continuo demo": Command(prints="The pieces join to exactly the stored answer.")},
    ),
    "docs/guides/managing-runs.md": Page(
        commands={
            "continuo list": Command(prints="run_... completed ...ticket=1234"),
            "continuo delete": Command(then=has_runs(0)),
        }
    ),
    "docs/guides/responses.md": Page(
        blocks={
            "from openai": Elsewhere("tests/sdks/python/test_docs.py", "docs/guides/responses.md")
        }
    ),
    "docs/guides/rust-client.md": Page(
        blocks={
            "[dependencies]": Elsewhere(".ci/run", "--no-default-features --features client"),
            "```rust": in_rust("tests/service/manual.rs", "guides/rust-client.md"),
        }
    ),
    "docs/guides/server-tools.md": Page(
        setup=REPOSITORY + "git add notes",
        swaps={"/srv/repo": "{folder}"},
        script="""
        [[rules]]
        when = "What changed"
        [[rules.replies]]
        [[rules.replies.output]]
        function_call = { name = "git__git_log", arguments = '{"repo_path":"/srv/repo"}' }
        [[rules]]
        when = "Commit the staged"
        [[rules.replies]]
        [[rules.replies.output]]
        function_call.name = "git__git_commit"
        function_call.arguments = '{"repo_path":"/srv/repo","message":"Add notes"}'
        [[rules]]
        when = "Ada"
        replies = [{ output = [{ text = "Ada began the notes." }] }]
        """,
        commands={
            "continuo check": Command(prints="...git_commit..."),
            "What changed": Command(prints="...Ada began the notes."),
            "Commit the staged": NEEDS_INPUT,
            "--approve": Command(then="git log | grep 'Add notes'"),
        },
    ),
    "docs/guides/sessions.md": Page(
        setup="""echo '{"role": "assistant", "content": "Hello."}' > old-chat.jsonl""",
        script="""
        [[rules]]
        when = "first picture"
        [[rules.replies]]
        refuse = { status = 400, param = "url", message = "Error while downloading LINK." }
        [[rules.replies]]
        output = [{ text = "A cat.\\n" }]
        """.replace("LINK", f"{SIMULATOR}/a.png"),
        commands={
            "session show": Command(prints="user: My name is Ada.\nuser: What is my name?"),
            "--session chat-43": Command(then="continuo session show chat-43 | grep Grace"),
            "session list": Command(prints="chat-44 ...user=ada"),
            "first picture": Command(
                before=f"""
                continuo run 'Hello.' --session chat-42
                continuo run --session chat-42 --item '{{"role": "user", "content":
                  [{{"type": "input_image", "image_url": "{SIMULATOR}/a.png"}}]}}'
                """
            ),
        },
    ),
    "docs/guides/simulator.md": Page(
        blocks={
            "```toml": in_rust("tests/simulator/command.rs", "guides/simulator.md"),
            "```rust": in_rust("tests/service/manual.rs", "guides/simulator.md"),
        },
        commands={"curl": Command(prints="event: response.completed")},
    ),
    "docs/guides/tool-loop.md": Page(
        # A gate holds the answer where the page interrupts it.
        setup="""
        sed -i 's/^pace = .*/gates = [{ name = "crash", at = { deltas = 4 } }]/' examples/agent.toml
        """,
        blocks={"```python": in_conformance("tool-loop")},
        commands={
            "agent.py": Command(typed="y", then="open_gate crash; [[ $(ls outbox | wc -l) == 1 ]]")
        },
    ),
    "docs/guides/tools.md": Page(
        setup=TRAVEL,
        script=COAT,
        blocks={
            "```json": Run(
                before="""
                continuo session delete trip
                continuo run 'A coat?' --agent travel --session trip || [[ $? == 6 ]]
                """,
                by="""
                grpcurl -plaintext -d @ 127.0.0.1:50051 continuo.v1.RunService/StartRun < "$BLOCK"
                """,
            ),
            "--unanswered": Run(
                before="continuo run 'A coat?' --session s --label user=ada || [[ $? == 6 ]]"
            ),
        },
        commands={
            "coat": NEEDS_INPUT,
            "--tool-output": ANSWERS,
            "continuo dismiss": Command(then=has_runs(0, "--unanswered")),
        },
    ),
    "docs/guides/webhooks.md": Page(
        setup="HOOK_SECRET=whsec_$(openssl rand -base64 32)",
        swaps={"https://example.com": "http://127.0.0.1:8000"},
        blocks={"```json": NoExample("a delivery")},
        commands={"export HOOK_SECRET": Command(then="continuo check")},
    ),
    "docs/operations/azure.md": Page(
        setup="echo secret > secret",
        swaps={
            "https://RESOURCE.openai.azure.com": "https://127.0.0.1:8000",
            "/run/secrets/azure": "secret",
        },
        blocks={
            "az login": Impossible("it needs Azure"),
            # The file is accepted, and only signing in fails.
            "```toml": Impossible(
                "it needs Azure",
                by="""
                sed '/^model/a kind = "azure"' "$BLOCK" > continuo.toml
                echo 'authority_host = "https://127.0.0.1:8000"' >> continuo.toml
                continuo check --config continuo.toml 2>&1 | tee report || true
                grep '^FAILED  sweden: .*Entra' report
                """,
            ),
        },
    ),
    "docs/operations/backup.md": Page(
        setup="POSTGRES_URL=$(new_database)",
        needs_service=False,
        blocks={"backup.continuo": Run(before="with_service continuo-data continuo run Hello")},
        commands={
            "$POSTGRES_URL": Command(then=f'with_service "$POSTGRES_URL" {KEPT}'),
            "--store new-data": Command(then=f"with_service new-data {KEPT}"),
            "compact": Command(then=f"with_service continuo-data {KEPT}"),
        },
    ),
    "docs/operations/kubernetes.md": Page(
        setup="""
        OPENAI_API_KEY=key
        echo '{upstream: {apiKey: key}, operators: {admin: {}}}' > values.yaml
        echo 'postgres: {urlSecret: {name: database}}' > postgres.yaml
        """,
        blocks={
            "```yaml": Elsewhere("helm/tests/test_values.py", "docs/operations/kubernetes.md"),
            "docker push": Impossible("it needs an image registry and a live cluster"),
            "port-forward": Impossible(
                CLUSTER,
                before="helm template continuo helm/continuo -f values.yaml > rendered.yaml",
            ),
            "kubectl": Impossible(CLUSTER),
        },
    ),
    "docs/operations/on-call.md": Page(
        script="""
        [[rules]]
        when = "Review"
        replies = [{ output = ["answer"], gates = [{ name = "never", at = "start" }] }]
        """,
        blocks={"continuo usage": Run(before="continuo run Review --detach --label batch=reviews")},
        commands={
            "continuo describe": Command(prints="state     completed\n...settled ...COMPLETED"),
            "--by day": Command(prints="DAY ...MODEL ...\n...simulated ..."),
            "continuo cancel": Command(then=has_runs(1, "--state cancelled")),
        },
    ),
    "docs/operations/postgres.md": Page(
        setup="POSTGRES_URL=$(new_database)",
        swaps={
            "'postgres://continuo:PASSWORD@db.example.com/continuo?sslmode=verify-full'": (
                "$POSTGRES_URL"
            )
        },
        commands={"continuo serve": Command(then="continuo run Hello; [[ ! -e continuo-data ]]")},
    ),
    "docs/operations/proxies.md": Page(
        blocks={"```nginx": Elsewhere("helm/tests/test_nginx.py", "docs/operations/proxies.md")}
    ),
    "docs/operations/telemetry.md": Page(
        blocks={
            "```promql": Impossible("it needs Prometheus", by=QUERY),
            "```json": NoExample("a log entry"),
        },
        commands={"curl": Command(prints="continuo_build_info...")},
    ),
    "docs/operations/tenants.md": Page(
        setup="""
        echo one > web.keys; echo two > olga.keys; RESEARCH_KEY=three; CONTINUO_CA_CERT=tls.crt
        openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test \\
          -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE \\
          -keyout tls.key -out tls.crt
        """,
        swaps={"0.0.0.0": "127.0.0.1", "continuo.example.com": "localhost"},
        blocks={"[tenants.web]": Run(lacks="[agents.triage]")},
        commands={"continuo agents": Command(prints="triage ...")},
    ),
    "docs/reference/api.md": Page(
        script="""
        [[rules]]
        when = "story"
        [[rules.replies]]
        output = [{ text = "gull chart mast" }]
        gates = [{ name = "polled", at = { deltas = 2 } }]
        [[rules]]
        when = "hello"
        replies = [{ output = [{ text = "Hello there." }] }]
        [[rules]]
        when = "Draw"
        replies = [{ output = [{ image = { bytes = 2000000, partials = 0 } }] }]
        [[rules]]
        when = "novel"
        replies = [{ output = ["answer"], gates = [{ name = "never", at = "start" }] }]
        """,
        commands={
            "PollRun": Command(
                before='await has_said "$TOKEN" "gull chart"', then="open_gate polled"
            ),
            "ReadBlob": Command(prints='{..."image_generation_call"...}'),
            "ListRuns": Command(prints='..."state": "RUN_STATE_CANCELLED",'),
            "DeleteRun": Command(then=has_runs(0, "--state cancelled")),
            "options_json": Command(status=67),
        },
    ),
    "docs/reference/chat-completions.md": Page(
        setup="DEEPSEEK_API_KEY=key", swaps={"https://api.deepseek.com": f"{SIMULATOR}/v1"}
    ),
    "docs/reference/cli.md": Page(
        setup=TRAVEL + r"printf '\x89PNG\r\n\x1a\n' | tee before.png > after.png",
        script=COAT
        + """
        [[rules]]
        when = "long story"
        [[rules.replies]]
        output = [{ text = "It was a long story." }]
        gates = [{ name = "interrupted", at = { deltas = 2 } }]
        [[rules]]
        when = "Think"
        replies = [{ output = [{ reasoning = "Let me see." }, "answer"] }]
        """,
        commands={
            'stream "$token"': ANSWERS,
            "long story": Command(ctrl_c_when="test -s story.txt", then="open_gate interrupted"),
            ">> story.txt": Command(then="[[ $(< story.txt) == 'It was a long story.' ]]"),
            "--attach": ANSWERS,
            "coat": NEEDS_INPUT,
            "--tool-output": ANSWERS,
            "reasoning_delta": Command(prints="Let me see."),
        },
    ),
    "docs/reference/configuration.md": Page(
        setup="echo 'Be brief.' > reviewer.md; echo one > web.keys; RESEARCH_KEY=two",
        blocks={
            "locl": Run(
                before="""sed -i 's/^upstream = "local"/upstream = "locl"/' continuo.toml"""
            ),
            "FAILED": in_rust("tests/config/file.rs", "reference/configuration.md"),
        },
        commands={"check --config": Command(status=1)},
    ),
    "docs/reference/responses.md": Page(
        blocks={"```json": NoExample("an error's body")},
        commands={
            "starting_after": Command(
                prints='data: ..."sequence_number":13...\nevent: response.completed'
            )
        },
    ),
    "docs/reference/runs.md": Page(
        blocks={
            "completion_window": Run(
                by='continuo run Hello --options "$(< "$BLOCK")"; simulator calls | grep -w 8h'
            )
        },
        commands={"continuo poll": ANSWERS},
    ),
    "docs/reference/servers.md": Page(
        setup=MODEL + "LITELLM_KEY=key; OPENAI_API_KEY=key",
        swaps={"http://litellm:4000": SIMULATOR},
        commands={
            "continuo serve": Command(
                then="""continuo run Hi --options '{"max_output_tokens": 16}' || [[ $? == 4 ]]"""
            )
        },
    ),
}
