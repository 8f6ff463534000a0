//! The one interface to a place that takes files and gives files: a folder, an SFTP server or an HTTP bank.

mod folder;
mod http;
mod sftp;

use std::path::Path;
use std::time::Duration;

use oncebook_core::payment::Transport;

pub(crate) use self::sftp::Sftp;
use crate::book::Settings;

/// A file that only the sandbox bank offers.
const SANDBOX_MARK: &str = ".sandbox-bank";
pub(crate) const USUAL_TIMEOUT: Duration = Duration::from_secs(60);

/// A failure is its cause, for people.
pub(crate) trait Exchange {
    /// The other side sees the file whole or not at all. `may_finish` is asked just before it could.
    /// After a failure, it may have it all the same.
    fn put(
        &mut self,
        name: &str,
        content: &[u8],
        may_finish: &dyn Fn() -> bool,
    ) -> Result<(), String>;
    /// Whether a file that was put is known to have arrived. `false` proves nothing.
    fn has(&mut self, name: &str) -> Result<bool, String>;
    /// What the other side offers.
    fn list(&mut self) -> Result<Vec<Offered>, String>;
    fn get(&mut self, name: &str) -> Result<Vec<u8>, String>;
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Offered {
    /// Seconds since 1970, or 0 if the other side does not say.
    pub changed_at: i64,
    pub name: String,
    pub size: u64,
}

const CALLED_OFF: &str = "another process has taken over";

/// It has been reached, so that a failure here means that nothing was sent. A folder is relative to `base`.
pub(crate) fn open_exchange(
    settings: &Settings,
    transport: &Transport,
    base: &Path,
) -> Result<Box<dyn Exchange>, String> {
    let timeout = transport
        .timeout_seconds
        .map_or(USUAL_TIMEOUT, |seconds| Duration::from_secs(seconds.into()));
    let mut exchange: Box<dyn Exchange> = match transport {
        Transport { sftp: Some(place), .. } => Box::new(Sftp::connect(settings, place, timeout)?),
        Transport { http: Some(name), .. } => {
            Box::new(http::HttpBank::new(settings, name, timeout)?)
        }
        Transport { folder, .. } => {
            Box::new(folder::Folder::open(base.join(folder.as_deref().unwrap_or_default()))?)
        }
    };
    exchange.list()?;
    if settings.is_sandbox && exchange.get(SANDBOX_MARK).is_err() {
        return Err(
            "a sandbox book reaches only `oncebook sandbox-bank`, and this is not it".into()
        );
    }
    Ok(exchange)
}

/// No bank takes a file of such a name.
fn unfinished(name: &str) -> String {
    format!(".{name}.{}.part", oncebook_core::spelling::hex(&crate::book::random::<4>()))
}
