//! What a Responses server says, as values, and the rules that make any server's stream regular.
//!
//! Real servers depart from the specification, so a field of an unexpected type reads as absent,
//! and whatever passes through keeps its original JSON. Nothing here does I/O.
//!
//! ```text
//! data ──▶ Event ──▶ Sequencer ──▶ Normalizer ──▶ Regular
//!          parsed    once, in      every item and
//!                    order         part in its place
//! ```

mod call;
mod cursor;
mod echo;
mod error;
mod event;
mod item;
mod json;
mod normalizer;
mod object;
mod options;
mod part;
mod prefix;
mod secrets;
mod sequencer;
mod snapshot;
mod tool_list;
mod tools;

pub use self::{
    call::{Call, CallKind},
    cursor::Cursor,
    echo::{echo_of, shown_in_full, without_tool_credentials},
    error::ApiError,
    event::{Address, ArgumentsStage, Change, Event, EventKind, OutputEvent, Position, type_of},
    item::{Item, declares_tools},
    json::{Malformed, for_each_element, lenient, map_elements, shortened},
    normalizer::{Conclusion, Normalizer, Regular},
    object::Object,
    options::{Options, OptionsError},
    part::{Channel, Part, Stage, TextKind},
    prefix::Prefix,
    secrets::Secrets,
    sequencer::{Received, Sequencer},
    snapshot::{Snapshot, Status, Usage, is_setting},
    tool_list::first_foreign_tool,
    tools::tool_credentials,
};
