#![no_main]

libfuzzer_sys::fuzz_target!(|rest: &[u8]| oncebook_fuzz::read(":20:1\n:25:1\n", rest));
