//! What the tests of the real binary share.
//!
//! They run on sled. With `CONTINUO_TEST_POSTGRES` set to a server's URL, they run on that instead.

// Each test program uses its own part of this.
#![allow(dead_code, unused_imports)]

mod calls;
pub mod conversation;
mod database_proxy;
pub mod http;
mod service;
mod storage;

pub use self::{
    calls::{Rpc, Transport, Updates, eventually, in_time, reason, text_of},
    database_proxy::DatabaseProxy,
    service::{Service, Setup},
    storage::Storage,
};
