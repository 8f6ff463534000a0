//! An HTTP client for one host. It follows no redirect, uses no proxy, and never retries by itself.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use oncebook_core::address::is_public;
use oncebook_core::refusal::{Code, Refusal};
use parking_lot::Mutex;
use ureq::config::Config;
use ureq::http::{Request, Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport,
};

const MAX_URL_BYTES: usize = 2048;
const MAX_REPLY_BYTES: u64 = 1 << 20;
const ADDRESSES_LAST: Duration = Duration::from_secs(5);
const PRIVATE: &str = "the address is private, which needs --allow-private";

static ROOTS: LazyLock<RootCerts> = LazyLock::new(|| {
    let system = rustls_native_certs::load_native_certs().certs;
    system.iter().map(|root| Certificate::from_der(root).to_owned()).into()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Public,
    Anywhere,
}

#[derive(Debug)]
pub(crate) struct HttpClient {
    agent: ureq::Agent,
    has_connected: Arc<AtomicBool>,
    max_reply_bytes: u64,
}

/// Its cause never has the URL, which may be a secret.
#[derive(Debug)]
pub(crate) enum Failure {
    NeverSent(String),
    NoReply(String),
}

/// What it gives is what is dialled, so a name cannot pass the check and then lead elsewhere.
#[derive(Debug)]
struct CheckedResolver {
    reach: Reach,
    known: Mutex<Option<(Instant, ResolvedSocketAddrs)>>,
}

#[derive(Debug)]
struct NoteConnection(Arc<AtomicBool>);

impl HttpClient {
    pub fn new(reach: Reach, timeout: Duration) -> Self {
        let tls = TlsConfig::builder()
            .root_certs(ROOTS.clone())
            .unversioned_rustls_crypto_provider(oncebook_store::crypto_provider());
        let config = Config::builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .timeout_global(Some(timeout))
            // Shorter than servers keep one, so that a request seldom meets a closing connection.
            .max_idle_age(Duration::from_secs(2))
            .user_agent(concat!("oncebook/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls.build());
        let has_connected = Arc::<AtomicBool>::default();
        let connector = DefaultConnector::new().chain(NoteConnection(has_connected.clone()));
        let resolver = CheckedResolver { reach, known: Mutex::default() };
        Self {
            agent: ureq::Agent::with_parts(config.build(), connector, resolver),
            has_connected,
            max_reply_bytes: MAX_REPLY_BYTES,
        }
    }

    pub fn taking_up_to(self, max_reply_bytes: u64) -> Self {
        Self { max_reply_bytes, ..self }
    }

    /// The reply's body is `None` if it was too long, or was cut off.
    pub fn send(
        &self,
        request: ureq::http::Result<Request<Option<&[u8]>>>,
    ) -> Result<Response<Option<Vec<u8>>>, Failure> {
        let request = request.map_err(|error| Failure::NeverSent(error.to_string()))?;
        let sent = match *request.body() {
            Some(body) => self.agent.run(request.map(|_| body)),
            // Otherwise it would be chunked, which many servers refuse.
            None if !request.method().is_safe() => {
                self.agent.run(request.map(|_| &[][..] as &[u8]))
            }
            None => self.agent.run(request.map(drop)),
        };
        let response = sent.map_err(|error| {
            let cause = match error {
                ureq::Error::BadUri(_) => "the URL is unusable".into(),
                ureq::Error::Timeout(_) => "no reply came in time".into(),
                ureq::Error::Io(error) => error.to_string(),
                other => other.to_string(),
            };
            match self.has_connected.load(Ordering::Relaxed) {
                true => Failure::NoReply(cause),
                false => Failure::NeverSent(cause),
            }
        })?;
        Ok(response
            .map(|mut body| body.with_config().limit(self.max_reply_bytes).read_to_vec().ok()))
    }
}

impl Resolver for CheckedResolver {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let mut known = self.known.lock();
        if known.as_ref().is_none_or(|(since, _)| since.elapsed() > ADDRESSES_LAST) {
            *known =
                Some((Instant::now(), DefaultResolver::default().resolve(uri, config, timeout)?));
        }
        let mut allowed = self.empty();
        for address in known.iter().flat_map(|(_, addresses)| addresses.iter()) {
            if self.reach == Reach::Public && !is_public(address.ip()) {
                return Err(std::io::Error::other(PRIVATE).into());
            }
            allowed.push(*address);
        }
        Ok(allowed)
    }
}

impl<In: Transport> Connector<In> for NoteConnection {
    type Out = In;

    fn connect(&self, _: &ConnectionDetails, link: Option<In>) -> Result<Option<In>, ureq::Error> {
        self.0.store(true, Ordering::Relaxed);
        Ok(link)
    }
}

/// Refuses what can be seen to be unfit without looking a name up.
pub(crate) fn check_url(url: &str, reach: Reach) -> Result<(), Refusal> {
    let uri = url.parse::<Uri>().ok().filter(|_| url.len() <= MAX_URL_BYTES).unwrap_or_default();
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let fault = match (uri.scheme_str(), uri.authority().map_or("", |authority| authority.as_str()))
    {
        (Some("http" | "https"), authority) if authority.contains('@') => {
            "the URL has a user or a password; leave them out, and check the signature instead"
        }
        (Some("http" | "https"), authority)
            if !host.is_empty()
                && (uri.port().is_some() || authority.trim_end_matches(']').ends_with(host)) =>
        {
            match reach {
                Reach::Public if host.parse().is_ok_and(|address| !is_public(address)) => PRIVATE,
                Reach::Public if uri.scheme_str() == Some("http") => {
                    "plain http shows the events to the network; use https, or --allow-private within your own"
                }
                _ => return Ok(()),
            }
        }
        _ => "the URL is not one such as https://example.com/hooks",
    };
    Err(Code::Invalid.because(fault))
}

/// A URL without its path, in which some services put a secret.
pub(crate) fn origin_of(url: &str) -> &str {
    let host_starts = url.find("://").map_or(0, |at| at + 3);
    url[host_starts..].find(['/', '?', '#']).map_or(url, |end| &url[..host_starts + end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_post_with_no_body_states_its_length() {
        let peer = oncebook_testkit::Peer::start(|_| oncebook_testkit::Response::status(200));
        let client = HttpClient::new(Reach::Anywhere, Duration::from_secs(60));
        client.send(Request::post(&peer.url).body(None)).unwrap();
        assert_eq!(peer.received()[0].header("content-length"), "0");
    }
}
