//! OpenSSH on loopback, behind a link that a test can hold up or cut.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use tempfile::TempDir;

#[derive(Debug)]
pub struct SshServer {
    /// Without a folder.
    pub url: String,
    pub host_key: String,
    pub private_key: String,
    _folder: TempDir,
}

fn printed(command: &mut Command) -> String {
    let output = command.output().expect("scripts/test installs OpenSSH");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// It must be started by its full path.
fn sshd() -> PathBuf {
    printed(Command::new("sh").args(["-c", "command -v sshd"])).trim().into()
}

impl SshServer {
    /// `may_pass` is asked before each piece goes either way, and the link is cut if it says no.
    pub fn start(may_pass: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        let folder = TempDir::new().unwrap();
        let [host, user] = ["host", "user"].map(|name| {
            let key = folder.path().join(name).display().to_string();
            printed(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", &key]));
            key
        });
        let config = folder.path().join("config");
        let terms = "StrictModes no\nPasswordAuthentication no\nSubsystem sftp internal-sftp\nForceCommand internal-sftp";
        fs::write(&config, format!("HostKey {host}\nAuthorizedKeysFile {user}.pub\n{terms}\n"))
            .unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!(
            "sftp://{}@{}",
            printed(Command::new("id").arg("-un")).trim(),
            listener.local_addr().unwrap()
        );
        let may_pass = Arc::new(may_pass);
        std::thread::spawn(move || {
            for client in listener.incoming().map_while(Result::ok) {
                let (config, may_pass) = (config.clone(), may_pass.clone());
                std::thread::spawn(move || serve(&client, &config, &*may_pass));
            }
        });
        let fingerprint = printed(Command::new("ssh-keygen").args(["-l", "-f", &host]));
        Self {
            url,
            host_key: fingerprint.split(' ').nth(1).unwrap().into(),
            private_key: user,
            _folder: folder,
        }
    }
}

fn serve(client: &TcpStream, config: &Path, may_pass: &(dyn Fn() -> bool + Sync)) {
    let mut server = Command::new(sshd());
    server.args(["-i", "-e", "-f"]).arg(config).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = server.stderr(Stdio::null()).spawn().unwrap();
    let (mut input, mut output) = (server.stdin.take().unwrap(), server.stdout.take().unwrap());
    client.set_nodelay(true).unwrap();
    let pass = |from: &mut dyn Read, to: &mut dyn Write| {
        let mut piece = [0; 16_384];
        while let Ok(size @ 1..) = from.read(&mut piece)
            && may_pass()
            && to.write_all(&piece[..size]).is_ok()
        {}
        let _ = client.shutdown(Shutdown::Both);
    };
    std::thread::scope(|threads| {
        threads.spawn(move || pass(&mut { client }, &mut input));
        pass(&mut output, &mut { client });
        drop(output);
    });
    server.wait().unwrap();
}
