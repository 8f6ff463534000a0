//! Named points at which a test can end the process.

/// In a test build, ends the process on the spot if `ONCEBOOK_CRASH_AT` has this name.
pub(crate) fn crash_point(name: std::fmt::Arguments<'_>) {
    if cfg!(feature = "crash-points")
        && std::env::var("ONCEBOOK_CRASH_AT").is_ok_and(|wanted| wanted == name.to_string())
    {
        std::process::abort();
    }
}
