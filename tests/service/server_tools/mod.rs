//! Tools that the service runs: rounds, approvals, crashes and tools that go wrong.

mod approvals;
mod interruptions;
mod rounds;
mod servers;

use continuo::{
    pb::{self, RunState, input::Kind},
    simulator::{At, Dialect, Failure, Item, Reply, Script, Simulator},
};
use futures::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    harness::{
        Service, Setup,
        conversation::{With, inputs, item, last_request, outline, said, tool_output, turn},
        eventually,
        http::{final_response, id_of, type_of},
    },
    local_model::{APIS, LocalModel, Mishap},
    mcp_server::McpServer,
    rig::{Ended, each, token_after},
    tenants::callers,
    timeline::describe,
};

const NEVER: &str = "approval = 'never'";
const HOLD: &str = r#"{"hold":true}"#;

fn call(tool: &str, arguments: &str) -> Item {
    Item::function_call(format!("box__{tool}"), arguments)
}

fn calls<'a>(tools: impl IntoIterator<Item = (&'a str, &'a str)>) -> Reply {
    Reply::of(
        tools
            .into_iter()
            .map(|(tool, arguments)| call(tool, arguments)),
    )
}

fn done() -> Reply {
    Reply::text("All done.")
}

fn config(url: &str, server: &str, rest: &str) -> String {
    format!(
        "{rest}\n[mcp_servers.box]\nurl = '{url}'\n{server}\n[agents.worker]\nmcp_servers = ['box']\nmax_rounds = 3"
    )
}

fn approval(id: &str, approve: bool) -> Kind {
    Kind::Approval(pb::Approval {
        approval_request_id: id.into(),
        approve,
        reason: String::new(),
    })
}

struct Bench {
    sim: Simulator,
    tools: McpServer,
    service: Service,
}

impl Bench {
    async fn new(server: &str, replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::on(
            server,
            replies.into_iter().fold(Script::new(), Script::reply),
        )
        .await
    }

    async fn on(server: &str, script: Script) -> Self {
        let (sim, tools) = (
            Simulator::start(script).await.unwrap(),
            McpServer::start().await,
        );
        let service = Setup::on(&sim)
            .config(&config(&tools.url(), server, ""))
            .start()
            .await;
        Self {
            sim,
            tools,
            service,
        }
    }

    async fn start(&self) -> String {
        self.service
            .rpc()
            .start(turn("s", "Go").agent("worker"))
            .await
    }

    async fn ended(&self, id: &str) -> Ended {
        Ended::read(&self.service.rpc(), id).await
    }

    async fn run(&self) -> Ended {
        self.ended(&self.start().await).await
    }

    /// The output of a run over HTTP, whose stream is checked on the way.
    async fn output(&self, id: &str) -> Vec<Value> {
        let events = self.service.http().whole(id).await;
        final_response(&events)["output"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// The run that asks for an approval, and the id of its request.
    async fn ask(&self) -> (String, String) {
        let run = self.run().await.run;
        assert_eq!(run.state(), RunState::InputRequired);
        let output = self.output(&run.id).await;
        let request = output
            .iter()
            .find(|it| type_of(it) == "mcp_approval_request");
        (run.id, id_of(request.unwrap()).into())
    }

    /// What the model was last told of its calls.
    fn results(&self) -> Vec<String> {
        let sent = last_request(&self.sim);
        let outputs = sent["input"].as_array().unwrap().iter();
        outputs
            .filter_map(|it| Some(it["output"].as_str()?.into()))
            .collect()
    }
}
