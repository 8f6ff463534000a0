#![no_main]

libfuzzer_sys::fuzz_target!(|rest: &[u8]| oncebook_fuzz::read(
    "101 011000015 1234567892701030900A094101",
    rest
));
