//! A connection to NATS JetStream, behind calls that block.

use std::error::Error;
use std::time::Duration;

use async_nats::jetstream::{self, Context};
use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;
use tokio::runtime::{Builder, Runtime};

use crate::book::Settings;

const REPLY_WAIT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct Nats {
    // Declared first, so that it goes before its runtime.
    pub jetstream: Context,
    runtime: Runtime,
}

impl Nats {
    /// The address is one URL or several with commas between them.
    pub fn connect(settings: &Settings, name: &str) -> Result<Self, String> {
        let address = settings.environment.get("NATS", name)?;
        let servers: Vec<ServerAddr> = (address.split(',').map(|server| server.trim().parse()))
            .collect::<Result<_, _>>()
            .map_err(|_| {
                format!("the address of the NATS server {name} is no URL such as nats://host:4222")
            })?;
        let (credentials, options) =
            (settings.environment.get("CREDENTIALS", name), ConnectOptions::new().name("oncebook"));
        // The client does not take them from the URL by itself.
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut options =
            match (servers[0].username().map(decoded), servers[0].password().map(decoded)) {
                (Some(user), Some(password)) => options.user_and_password(user, password),
                (Some(token), None) => options.token(token),
                _ => options,
            };
        // A thread of its own answers the server's pings between calls.
        let runtime = (Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("oncebook-nats")
            .enable_all()
            .build())
        .map_err(|error| error.to_string())?;
        let jetstream = runtime.block_on(async {
            if let Ok(path) = credentials {
                options = options.credentials_file(path).await?;
            }
            let mut jetstream = jetstream::new(options.connect(servers).await?);
            jetstream.set_timeout(REPLY_WAIT);
            Ok::<_, Box<dyn Error>>(jetstream)
        });
        Ok(Self {
            jetstream: jetstream.map_err(|error| format!("NATS cannot be reached: {error}"))?,
            runtime,
        })
    }

    pub fn run<T>(
        &self,
        work: impl Future<Output = Result<T, async_nats::Error>>,
    ) -> Result<T, String> {
        let bounded = async { tokio::time::timeout(REPLY_WAIT * 3, work).await? };
        self.runtime.block_on(bounded).map_err(|error| format!("NATS: {error}"))
    }
}
