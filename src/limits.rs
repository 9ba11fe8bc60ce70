//! The fixed limits. `docs/reference/limits.md` lists them beside those that an operator can set.

use std::time::Duration;

/// What stock gRPC clients accept in one message.
pub const MESSAGE_SIZE: usize = 4 << 20;
/// One request, which leaves room for a 50 MB file in base64.
pub const REQUEST_SIZE: usize = 128 << 20;
/// The items in one request's input.
pub const INPUT_ITEMS: usize = 10_000;
/// A request's `options_json`, and its `instructions`.
pub const SETTING_SIZE: usize = 16 << 20;
/// How deeply JSON in a request may nest.
pub const JSON_DEPTH: usize = 100;
/// The members of one JSON object in a request, each of which takes many times its text in memory.
pub const JSON_MEMBERS: usize = 100_000;
/// The tools that one request lists.
pub const TOOLS: usize = 10_000;
/// The mebibytes of large requests that are read and stored at once.
pub const REQUESTS_BUDGET: u32 = 64;
/// The mebibytes of large creates, histories included, that are built and sent at once.
pub const CREATES_BUDGET: u32 = 96;
/// A request id, a session id, or the name of a model or an agent.
pub const NAME_SIZE: usize = 512;
/// The id of a tool call or an approval request.
pub const CALL_ID_SIZE: usize = 4096;
/// The labels of one run.
pub const LABELS: usize = 64;
/// The key of one label.
pub const LABEL_KEY_SIZE: usize = 128;
/// The value of one label.
pub const LABEL_VALUE_SIZE: usize = 1024;
/// The dimensions that usage is grouped by at once.
pub const GROUP_BY: usize = 16;
/// A request's `max_attempts`.
pub const ATTEMPTS: u32 = 100;
/// A request's `timeout`.
pub const TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);
/// The items in one run's output.
pub const OUTPUT_ITEMS: usize = 10_000;
/// A session's history together with the next input, all of which goes upstream in one request.
pub const SESSION_SIZE: u64 = 512 << 20;
/// The runs that wait for their turn in one session.
pub const SESSION_QUEUE: usize = 100;
/// The same in all sessions together.
pub const ENQUEUED_RUNS: usize = 100_000;
/// The runs or items in one page of a list.
pub const PAGE_SIZE: usize = 1_000;
/// The bytes in one page of a list, which leaves room for the rest of its message.
pub const PAGE_BYTES: usize = 3 << 20;
/// How long a response with `store: false` is kept once it has settled, unless it is delivered first.
pub const TRANSIENT_RETENTION: Duration = Duration::from_secs(10 * 60);
/// How long a call is held for a run to settle. Proxies commonly give up after a minute.
pub const WAIT: Duration = Duration::from_secs(50);
