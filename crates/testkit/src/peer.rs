//! An HTTP server on loopback that plays another system, and remembers what it was sent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// It listens until the process ends.
#[derive(Debug)]
pub struct Peer {
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub at: Instant,
    pub method: String,
    pub path: String,
    /// With names in small letters.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

#[derive(Clone, Debug)]
pub enum Response {
    /// A status, and then any headers, each after `\r\n`.
    Head(String),
    Json(u16, String),
    HangUp,
}

impl Peer {
    pub fn start(answer: impl Fn(&Received) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let peer = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            received: Arc::default(),
        };
        let received = peer.received.clone();
        let answer = Arc::new(move |request: Received| {
            received.lock().unwrap().push(request.clone());
            answer(&request)
        });
        std::thread::spawn(move || {
            for link in listener.incoming().flatten() {
                let answer = answer.clone();
                std::thread::spawn(move || serve(&link, &*answer));
            }
        });
        peer
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.received.lock().unwrap().len()
    }
}

impl Received {
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(other, _)| other == name).map_or("", |(_, value)| value)
    }
}

impl Response {
    pub fn status(status: u16) -> Self {
        Self::Json(status, String::new())
    }
}

fn serve(mut link: &TcpStream, answer: &dyn Fn(Received) -> Response) -> io::Result<()> {
    let mut reader = BufReader::new(link);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(head.as_bytes()).unwrap();
        let header = |header: &httparse::Header<'_>| {
            (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into())
        };
        let mut request = Received {
            at: Instant::now(),
            method: parsed.method.unwrap().into(),
            path: parsed.path.unwrap().into(),
            headers: parsed.headers.iter().map(header).collect(),
            body: String::new(),
        };
        let mut body = vec![0; request.header("content-length").parse().unwrap_or(0)];
        reader.read_exact(&mut body)?;
        request.body = String::from_utf8(body).unwrap();
        let (head, body) = match answer(request) {
            Response::Head(head) => (head, String::new()),
            Response::Json(status, body) => (format!("{status} Status"), body),
            Response::HangUp => return Ok(()),
        };
        link.write_all(
            format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes(),
        )?;
    }
}
