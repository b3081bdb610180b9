//! Feeds libFuzzer's inputs to the parser that `SPARSEG_FUZZ` names.
#![no_main]

mod parsers;

use std::{env, sync::LazyLock};

static KIND: LazyLock<String> = LazyLock::new(|| env::var("SPARSEG_FUZZ").expect("SPARSEG_FUZZ"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(parsers::parse(&KIND, bytes)));
