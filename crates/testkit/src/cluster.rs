//! A PostgreSQL of a test's own, with a synchronous standby; and PgBouncer in front of one.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::until;

const NOBODY: u32 = 65_534;

#[derive(Debug)]
pub struct Cluster {
    folder: TempDir,
    ports: [u16; 2],
}

#[derive(Debug)]
pub struct Pooler {
    pub url: String,
    process: Child,
    _folder: TempDir,
}

/// Below those that the system gives out, so that no client can take it meanwhile.
fn free_port() -> u16 {
    std::iter::repeat_with(|| fastrand::u16(10_000..20_000))
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

fn open_folder() -> TempDir {
    let folder = TempDir::new_in("/tmp").unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    folder
}

/// Neither runs as root.
fn unprivileged(program: &Path, folder: &TempDir) -> Command {
    let mut command = Command::new(program);
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder.path());
    command
}

impl Cluster {
    pub fn start() -> Self {
        let cluster = Self { folder: open_folder(), ports: [free_port(), free_port()] };
        cluster.run("initdb --pgdata primary --username postgres --auth trust --no-sync");
        let settings = "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\nmax_connections = 200\nssl = on\n";
        fs::write(cluster.folder.path().join("primary/postgresql.auto.conf"), settings).unwrap();
        // Without extensions, the certificate is of version 1, like the one that Citus makes.
        for line in [
            "req -new -newkey rsa:2048 -nodes -subj /CN=db -keyout primary/server.key -out request",
            "x509 -req -in request -signkey primary/server.key -out primary/server.crt",
        ] {
            let made =
                unprivileged(Path::new("openssl"), &cluster.folder).args(line.split(' ')).output();
            assert!(made.unwrap().status.success(), "openssl {line}");
        }
        cluster.start_node(0);
        cluster.run(&format!("pg_basebackup --host 127.0.0.1 --port {} --username postgres --pgdata standby --write-recovery-conf --no-sync --checkpoint fast", cluster.ports[0]));
        cluster.start_node(1);
        let mut owner = postgres::Client::connect(
            &format!("postgres://postgres@127.0.0.1:{}", cluster.ports[0]),
            postgres::NoTls,
        )
        .unwrap();
        let setup = [
            "CREATE ROLE books LOGIN",
            "CREATE SCHEMA oncebook AUTHORIZATION books",
            "ALTER SYSTEM SET synchronous_standby_names = '*'",
            "SELECT pg_reload_conf()",
        ];
        setup.iter().for_each(|statement| owner.batch_execute(statement).unwrap());
        until("the standby is synchronous", || {
            owner
                .query_opt("SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'", &[])
                .unwrap()
                .is_some()
        });
        cluster
    }

    /// Of a role that owns the schema `oncebook` and nothing else, at whichever node takes writes.
    pub fn url(&self) -> String {
        format!(
            "postgres://books@127.0.0.1:{},127.0.0.1:{}/postgres?target_session_attrs=read-write",
            self.ports[0], self.ports[1]
        )
    }

    pub fn crash_and_restart(&self) {
        self.run("pg_ctl --pgdata primary --mode immediate stop");
        self.start_node(0);
    }

    pub fn fail_over(&self) {
        self.run("pg_ctl --pgdata primary --mode immediate stop");
        self.run("pg_ctl --pgdata standby promote");
    }

    fn start_node(&self, node: usize) {
        let name = ["primary", "standby"][node];
        self.run(&format!(
            "pg_ctl --pgdata {name} --log {name}.log --options=-p{} --wait start",
            self.ports[node]
        ));
    }

    fn command(&self, line: &str) -> Command {
        let (programs, mut words) = (
            std::env::var("ONCEBOOK_TEST_POSTGRES_BIN").expect("scripts/test names them"),
            line.split(' '),
        );
        let mut command =
            unprivileged(&Path::new(&programs).join(words.next().unwrap()), &self.folder);
        command.args(words).stdout(Stdio::null());
        command
    }

    #[track_caller]
    fn run(&self, line: &str) {
        assert!(self.command(line).status().unwrap().success(), "{line}");
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for node in ["primary", "standby"] {
            let _ = self
                .command(&format!("pg_ctl --pgdata {node} --mode immediate stop"))
                .stderr(Stdio::null())
                .status();
        }
    }
}

impl Pooler {
    /// In transaction mode, with fewer sessions than a server has connections.
    pub fn before(database: &str) -> Self {
        let (config, folder, port): (postgres::Config, _, _) =
            (database.parse().unwrap(), open_folder(), free_port());
        let password = String::from_utf8_lossy(config.get_password().unwrap());
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=postgres password={password}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 6\nserver_round_robin = 1\n",
            config.get_ports()[0]
        );
        fs::write(folder.path().join("pool.ini"), settings).unwrap();
        let process = unprivileged(Path::new("pgbouncer"), &folder)
            .args(["--quiet", "pool.ini"])
            .spawn()
            .unwrap();
        until("it listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { url: format!("postgres://any@127.0.0.1:{port}/postgres"), process, _folder: folder }
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}
