//! A web server on loopback, in the place of a publisher.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

type Files = Arc<Mutex<BTreeMap<String, Vec<u8>>>>;

pub struct Mirror {
    pub url: String,
    files: Files,
}

fn answer(mut stream: TcpStream, files: &Files) -> std::io::Result<()> {
    let head: Vec<String> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let file = files.lock().unwrap().get(path.trim_start_matches('/')).cloned();
    let (status, body) = file.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
    write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())?;
    stream.write_all(&body)
}

impl Mirror {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mirror = Self { url: format!("http://{}", listener.local_addr().unwrap()), files: Files::default() };
        let files = mirror.files.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = answer(stream, &files)));
        mirror
    }

    pub fn serve(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.files.lock().unwrap().insert(path.to_owned(), content.into());
    }

    pub fn empty(&self) {
        self.files.lock().unwrap().clear();
    }
}
