//! Keeps the bank open, and serves the four routes of an HTTP bank.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::StatusCode;
use axum::routing::{get, put};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::order::Order;
use crate::{Bank, names_in};

const LOOK_EVERY: Duration = Duration::from_millis(100);

type Shared = State<Arc<Mutex<Bank>>>;

impl Bank {
    /// Until the process ends. `on_ready` gets the URL, if it listens.
    pub fn serve(
        self,
        address: Option<SocketAddr>,
        on_ready: impl FnOnce(Option<&str>) -> io::Result<()>,
    ) -> io::Result<()> {
        let bank = Arc::new(Mutex::new(self));
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut url = None;
            if let Some(address) = address {
                let listener = tokio::net::TcpListener::bind(address).await?;
                url = Some(format!("http://{}", listener.local_addr()?));
                let routes = Router::new()
                    .route("/files/{name}", put(take).get(status))
                    .route("/reports", get(list))
                    .route("/reports/{name}", get(report));
                tokio::spawn(
                    axum::serve(
                        listener,
                        routes.layer(DefaultBodyLimit::max(512 << 20)).with_state(bank.clone()),
                    )
                    .into_future(),
                );
            }
            bank.lock().work()?;
            on_ready(url.as_deref())?;
            loop {
                bank.lock().work()?;
                tokio::time::sleep(LOOK_EVERY).await;
            }
        })
    }
}

async fn take(
    State(bank): Shared,
    Path(name): Path<String>,
    body: Bytes,
) -> Result<StatusCode, StatusCode> {
    let order = Order::read(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    let conduct = {
        let mut bank = bank.lock();
        let taken = bank.take(&order).and_then(|()| {
            let known_at = bank.state.known[&order.id];
            bank.state.known.insert(name, known_at);
            bank.save().and_then(|()| bank.work())
        });
        taken.map(|_| bank.conduct.clone()).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?
    };
    if conduct.time_out {
        std::future::pending::<()>().await;
    }
    Ok(if conduct.lose_reply { StatusCode::BAD_GATEWAY } else { StatusCode::CREATED })
}

async fn status(State(bank): Shared, Path(name): Path<String>) -> StatusCode {
    let is_admitted =
        bank.lock().state.known.get(&name).is_some_and(|known_at| *known_at <= Timestamp::now());
    if is_admitted { StatusCode::OK } else { StatusCode::NOT_FOUND }
}

async fn list(State(bank): Shared) -> Result<String, StatusCode> {
    let names =
        names_in(&bank.lock().folder.join("in")).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(serde_json::json!(names).to_string())
}

async fn report(State(bank): Shared, Path(name): Path<String>) -> Result<Vec<u8>, StatusCode> {
    let path = Some(name)
        .filter(|name| !name.contains(['/', '\\']))
        .map(|name| bank.lock().folder.join("in").join(name));
    path.and_then(|path| fs::read(path).ok()).ok_or(StatusCode::NOT_FOUND)
}
