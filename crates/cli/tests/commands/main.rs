//! The binary, driven from outside on both stores.

mod kills;
mod manual;
mod support;
mod transcripts;
