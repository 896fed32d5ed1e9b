//! The first byte of an input chooses the target.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| holdfast_parsers::fuzz(input));
