//! The way to other systems. Nothing here may be called inside a commit.

mod exchange;
mod http;
mod nats;

pub(crate) use self::exchange::{Exchange, Offered, Sftp, USUAL_TIMEOUT, open_exchange};
pub(crate) use self::http::{Failure, HttpClient, Reach, check_url, origin_of};
pub(crate) use self::nats::Nats;
