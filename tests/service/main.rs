//! The service, through the real binary and real sockets.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

#[path = "../harness/mod.rs"]
mod harness;

mod admission;
mod agents;
mod attempts;
mod azure;
mod backup;
mod bad_input;
mod blobs;
mod cancels;
mod chat;
mod commands;
mod continuation;
mod crashes;
mod creates;
mod damage;
mod database;
mod database_urls;
mod dialects;
mod drain;
mod endings;
mod expiry;
mod failovers;
mod fallbacks;
mod fixtures;
mod flows;
mod formats;
mod http;
mod ladder;
mod limits;
mod links;
mod load;
mod local_model;
mod managing;
mod manual;
mod memory;
mod output;
mod overrides;
mod privacy;
mod readers;
mod real_servers;
mod recordings;
mod released_history;
mod replicas;
mod request_ids;
mod rig;
mod scenarios;
mod serving;
mod session_history;
mod sessions;
mod slow_database;
mod tables;
mod team_commands;
mod telemetry;
mod tenants;
mod tls;
mod tools;
mod upgrades;
mod upstream_copies;
mod upstream_ids;
