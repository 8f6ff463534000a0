//! An SFTP server whose host key is pinned.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use oncebook_core::payment::SftpPlace;
use percent_encoding::percent_decode_str;
use russh::client::{self, Handle};
use russh::keys::{HashAlg, PrivateKeyWithHashAlg, PublicKeyOrCertificate, load_secret_key};
use russh_sftp::client::SftpSession;
use tokio::io::AsyncWriteExt;
use tokio::runtime::{Builder, Runtime};
use url::Url;

use super::{CALLED_OFF, Exchange, Offered, unfinished};
use crate::book::Settings;
use crate::book::crash_point;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub(crate) struct Sftp {
    session: SftpSession,
    _link: Handle<PinnedKey>,
    /// The folders that files come from and go to.
    folders: [String; 2],
    runtime: Runtime,
}

struct PinnedKey(String);

impl client::Handler for PinnedKey {
    type Error = Box<dyn Error + Send + Sync>;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Outcome<bool> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        match key.fingerprint(HashAlg::Sha256).to_string() {
            fingerprint if fingerprint == self.0 => Ok(true),
            other => Err(format!(
                "the server's {} key is {other}, which is not the host_key",
                key.algorithm()
            )
            .into()),
        }
    }
}

impl Sftp {
    pub fn connect(
        settings: &Settings,
        place: &SftpPlace,
        timeout: Duration,
    ) -> Result<Self, String> {
        let url = Url::parse(&settings.environment.get("SFTP", &place.server)?).ok();
        let url = (url.filter(|url| url.scheme() == "sftp" && !url.username().is_empty()))
            .ok_or_else(|| {
                format!(
                    "the address of the SFTP server {} is no URL such as sftp://user@host/folder",
                    place.server
                )
            })?;
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (user, password) = (decoded(url.username()), url.password().map(decoded));
        let connect = async {
            let address = (
                url.host_str().unwrap_or_default().trim_matches(['[', ']']),
                url.port().unwrap_or(22),
            );
            let mut config = client::Config::default();
            config.nodelay = true;
            let mut link =
                client::connect(Arc::new(config), address, PinnedKey(place.host_key.clone()))
                    .await?;
            let welcome = match (settings.environment.get("CREDENTIALS", &place.server), password) {
                (Ok(path), passphrase) => {
                    let key = Arc::new(load_secret_key(path, passphrase.as_deref())?);
                    let hash = if key.algorithm().is_rsa() {
                        link.best_supported_rsa_hash().await?.flatten()
                    } else {
                        None
                    };
                    link.authenticate_publickey(user, PrivateKeyWithHashAlg::new(key, hash)).await?
                }
                (_, Some(password)) => link.authenticate_password(user, password).await?,
                (Err(unset), None) => return Err(unset.into()),
            };
            welcome
                .success()
                .then_some(())
                .ok_or("the server refused the user's key or password")?;
            let channel = link.channel_open_session().await?;
            channel.request_subsystem(true, "sftp").await?;
            let session = SftpSession::new(channel.into_stream()).await?;
            session.set_timeout(timeout.as_secs());
            Outcome::Ok((session, link))
        };
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("oncebook-sftp")
            .enable_all()
            .build();
        let runtime = runtime.map_err(|error| error.to_string())?;
        let (session, link) =
            run(&runtime, async { tokio::time::timeout(timeout, connect).await? })?;
        let folders =
            [(&place.inbound, "in"), (&place.outbound, "out")].map(|(given, usual)| {
                match (url.path(), given.as_deref().unwrap_or(usual)) {
                    (base, folder) if base.is_empty() || folder.starts_with('/') => folder.into(),
                    (base, folder) => format!("{}/{folder}", decoded(base).trim_end_matches('/')),
                }
            });
        Ok(Self { session, _link: link, folders, runtime })
    }
}

fn run<T>(runtime: &Runtime, work: impl Future<Output = Outcome<T>>) -> Result<T, String> {
    runtime.block_on(work).map_err(|error| format!("SFTP: {error}"))
}

impl Exchange for Sftp {
    fn put(
        &mut self,
        name: &str,
        content: &[u8],
        may_finish: &dyn Fn() -> bool,
    ) -> Result<(), String> {
        // A copy that still waits there is the same bytes, and a rename would not replace it.
        if self.has(name)? {
            return Ok(());
        }
        let (Self { session, runtime, folders: [_, out], .. }, temporary) =
            (&*self, format!("{}/{}", self.folders[1], unfinished(name)));
        let uploaded = run(runtime, async {
            let mut file = session.create(&temporary).await?;
            file.write_all(content).await?;
            file.flush().await?;
            file.sync_all().await?;
            file.close().await?;
            let is_whole = session.metadata(&temporary).await?.size == Some(content.len() as u64);
            Ok(is_whole.then_some(()).ok_or("the server has only a part of the file")?)
        });
        crash_point(format_args!("payment.uploaded"));
        if let Err(cause) =
            uploaded.and_then(|()| may_finish().then_some(()).ok_or(CALLED_OFF.into()))
        {
            let _ = run(runtime, async { Ok(session.remove_file(&temporary).await?) });
            return Err(cause);
        }
        run(runtime, async { Ok(session.rename(&temporary, format!("{out}/{name}")).await?) })
    }

    fn has(&mut self, name: &str) -> Result<bool, String> {
        run(&self.runtime, async {
            Ok(self.session.try_exists(format!("{}/{name}", self.folders[1])).await?)
        })
    }

    fn list(&mut self) -> Result<Vec<Offered>, String> {
        let entries =
            run(&self.runtime, async { Ok(self.session.read_dir(&self.folders[0]).await?) })?;
        let offered = entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| Offered {
            changed_at: entry.metadata().mtime.unwrap_or(0).into(),
            name: entry.file_name().to_string(),
            size: entry.metadata().size.unwrap_or(0),
        });
        Ok(offered.collect())
    }

    fn get(&mut self, name: &str) -> Result<Vec<u8>, String> {
        run(&self.runtime, async {
            Ok(self.session.read(format!("{}/{name}", self.folders[0])).await?)
        })
    }
}
