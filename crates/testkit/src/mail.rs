//! An SMTP server on loopback, which keeps what it is sent.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// It listens until the process ends.
#[derive(Debug)]
pub struct MailServer {
    pub url: String,
    received: Arc<Mutex<Vec<String>>>,
}

impl MailServer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("smtp://{}", listener.local_addr().unwrap()),
            received: Arc::default(),
        };
        let received = server.received.clone();
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|link| _ = converse(&link, &received))
        });
        server
    }

    /// Each message since the last look, after the commands that brought it.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.received.lock().unwrap())
    }
}

fn converse(mut link: &TcpStream, received: &Mutex<Vec<String>>) -> io::Result<()> {
    let (mut message, mut is_in_data) = (String::new(), false);
    link.write_all(b"220 ready\r\n")?;
    for line in BufReader::new(link).lines() {
        let line = line?;
        message += &format!("{line}\n");
        match (is_in_data, line.as_str()) {
            (true, ".") => {
                received.lock().unwrap().push(std::mem::take(&mut message).replace("=\n", ""))
            }
            (true, _) => continue,
            (false, _) => {}
        }
        is_in_data = line == "DATA";
        link.write_all(if is_in_data { b"354 go on\r\n" } else { b"250 taken\r\n" })?;
    }
    Ok(())
}
