//! Stands between the servers and PostgreSQL, and cuts a link around a commit.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use url::Url;

use crate::Tally;

/// What becomes of the commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    Arrives,
    IsLost,
    /// The client has tried again by then.
    ArrivesLate,
}

const DELAY: Duration = Duration::from_millis(700);

/// It listens until the process ends.
pub struct Proxy {
    pub url: String,
    next_cut: Arc<Mutex<Option<Cut>>>,
}

impl Proxy {
    pub fn before(database: &str, faults: Arc<Tally>) -> io::Result<Self> {
        let mut url = Url::parse(database).map_err(io::Error::other)?;
        let upstream =
            (url.host_str().unwrap_or("localhost").to_owned(), url.port().unwrap_or(5432));
        let listener = TcpListener::bind("127.0.0.1:0")?;
        url.set_host(Some("127.0.0.1")).map_err(io::Error::other)?;
        url.set_port(Some(listener.local_addr()?.port()))
            .map_err(|()| io::Error::other("the URL has no host"))?;
        // It must be able to read what passes.
        url.set_query(Some("sslmode=disable"));
        let proxy = Self { url: url.into(), next_cut: Arc::default() };
        let next_cut = proxy.next_cut.clone();
        std::thread::spawn(move || {
            for server in listener.incoming().flatten() {
                let (upstream, next_cut, faults) =
                    (upstream.clone(), next_cut.clone(), faults.clone());
                std::thread::spawn(move || {
                    relay(&server, &TcpStream::connect(upstream)?, &next_cut, &faults)
                });
            }
        });
        Ok(proxy)
    }

    pub fn cut_a_commit(&self, cut: Cut) {
        self.next_cut.lock().get_or_insert(cut);
    }

    pub fn stop_cutting(&self) {
        *self.next_cut.lock() = None;
    }
}

fn relay(
    mut server: &TcpStream,
    mut database: &TcpStream,
    next_cut: &Mutex<Option<Cut>>,
    faults: &Tally,
) -> io::Result<()> {
    server.set_nodelay(true).and(database.set_nodelay(true))?;
    std::thread::scope(|threads| {
        threads.spawn(move || {
            io::copy(&mut database, &mut server).and(server.shutdown(Shutdown::Both))
        });
        let (mut piece, mut is_writing) = (vec![0; 64 << 10], false);
        let mut forward = || {
            while let length @ 1.. = server.read(&mut piece)? {
                let has =
                    |text: &[u8]| piece[..length].windows(text.len()).any(|window| window == text);
                is_writing = has(b"BEGIN ISOLATION LEVEL READ COMMITTED")
                    || is_writing && !has(b"BEGIN ISOLATION");
                if let Some(cut) =
                    (is_writing && has(b"COMMIT\0")).then(|| next_cut.lock().take()).flatten()
                {
                    faults.note(match cut {
                        Cut::Arrives => "cuts after COMMIT",
                        Cut::IsLost => "cuts before COMMIT",
                        Cut::ArrivesLate => "delayed commits",
                    });
                    server.shutdown(Shutdown::Both)?;
                    if cut == Cut::ArrivesLate {
                        std::thread::sleep(DELAY);
                    }
                    return database
                        .write_all(&piece[..if cut == Cut::IsLost { 0 } else { length }]);
                }
                database.write_all(&piece[..length])?;
            }
            Ok(())
        };
        // The database still reads what it has been sent.
        forward().and(database.shutdown(Shutdown::Write))
    })
}
