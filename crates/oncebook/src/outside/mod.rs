//! The way to other systems. Nothing here may be called inside a commit.

mod exchange;
mod http;
mod nats;

pub(crate) use self::exchange::{Exchange, Offered, Sftp, USUAL_TIMEOUT, open_exchange};
pub(crate) use self::http::{Failure, HttpClient, Reach, check_url, origin_of};
pub(crate) use self::nats::Nats;

/// In a test build, ends the process on the spot if `ONCEBOOK_CRASH_AT` has this name.
pub(crate) fn crash_point(name: std::fmt::Arguments<'_>) {
    if cfg!(feature = "crash-points")
        && std::env::var("ONCEBOOK_CRASH_AT").is_ok_and(|wanted| wanted == name.to_string())
    {
        std::process::abort();
    }
}
