//! A bank, or a gateway to one, with four routes: `PUT` and `GET /files/{name}`, `GET /reports` and `GET /reports/{name}`.

use std::time::Duration;

use oncebook_formats::MAX_FILE_BYTES;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::{Method, Request};

use super::{CALLED_OFF, Exchange, Offered};
use crate::book::Settings;
use crate::outside::{Failure, HttpClient, Reach};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-');

pub(super) struct HttpBank {
    url: String,
    authorization: Option<String>,
    timeout: Duration,
}

impl HttpBank {
    pub fn new(settings: &Settings, name: &str, timeout: Duration) -> Result<Self, String> {
        let url = settings.environment.get("HTTP", name)?.trim_end_matches('/').into();
        Ok(Self {
            url,
            authorization: settings.environment.get("AUTHORIZATION", name).ok(),
            timeout,
        })
    }

    /// `None` for a 404.
    fn call(
        &self,
        method: Method,
        (folder, name): (&str, &str),
        body: Option<&[u8]>,
    ) -> Result<Option<Vec<u8>>, String> {
        let name = utf8_percent_encode(name, ESCAPED);
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}/{folder}/{name}", self.url).trim_end_matches('/'));
        if let Some(credentials) = &self.authorization {
            request = request.header("Authorization", credentials);
        }
        let client = HttpClient::new(Reach::Anywhere, self.timeout).taking_up_to(MAX_FILE_BYTES);
        let reply = client
            .send(request.body(body))
            .map_err(|(Failure::NeverSent(cause) | Failure::NoReply(cause))| cause)?;
        match reply.status() {
            status if status == 404 && body.is_none() => Ok(None),
            status if status.is_success() => {
                reply.into_body().map(Some).ok_or("the bank's reply was cut off".into())
            }
            status => Err(format!("the bank answered {status}")),
        }
    }
}

impl Exchange for HttpBank {
    fn put(
        &mut self,
        name: &str,
        content: &[u8],
        may_finish: &dyn Fn() -> bool,
    ) -> Result<(), String> {
        may_finish().then_some(()).ok_or(CALLED_OFF)?;
        self.call(Method::PUT, ("files", name), Some(content)).map(drop)
    }

    fn has(&mut self, name: &str) -> Result<bool, String> {
        self.call(Method::GET, ("files", name), None).map(|found| found.is_some())
    }

    fn list(&mut self) -> Result<Vec<Offered>, String> {
        let list = self.call(Method::GET, ("reports", ""), None)?.unwrap_or_default();
        let names: Vec<String> =
            serde_json::from_slice(&list).map_err(|_| "/reports gives no JSON list of names")?;
        Ok(names.into_iter().map(|name| Offered { changed_at: 0, name, size: 0 }).collect())
    }

    fn get(&mut self, name: &str) -> Result<Vec<u8>, String> {
        self.call(Method::GET, ("reports", name), None)?.ok_or("the bank no longer has it".into())
    }
}
