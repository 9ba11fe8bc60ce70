//! The stream of a Chat Completions upstream.

#![no_main]

use continuo::config::Api;
use continuo_fuzz::check_upstream_stream;

libfuzzer_sys::fuzz_target!(|stream: &[u8]| check_upstream_stream(Api::ChatCompletions, stream));
