#![no_main]

libfuzzer_sys::fuzz_target!(|rest: &[u8]| oncebook_fuzz::read("<Document><CstmrPmtStsRpt>", rest));
