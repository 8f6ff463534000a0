#![no_main]

libfuzzer_sys::fuzz_target!(|rest: &[u8]| oncebook_fuzz::read("01,B,S,270105,0600,1,,,2/\n", rest));
