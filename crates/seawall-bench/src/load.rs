//! The programs around a gateway under load: wrk before it, nginx behind it, and its peers.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use seawall_testbed::until;
use tempfile::TempDir;

/// Each request is a write with a new key.
pub const NEW_WRITES: &str = r#"
local sent = 0
request = function()
  sent = sent + 1
  local headers = {["Idempotency-Key"] = "RUN-" .. sent, ["Content-Type"] = "application/json"}
  return wrk.format("POST", nil, headers, '{"order": ' .. sent .. ', "amount": 1999, "currency": "EUR"}')
end"#;

pub struct Server {
    pub address: SocketAddr,
    pub process: Child,
    _folder: TempDir,
}

impl Server {
    /// `ADDRESS` in the settings is where it is to listen.
    fn start(program: &str, arguments: &[&str], settings: &str) -> Self {
        let (folder, address) =
            (TempDir::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
        fs::write(folder.path().join("settings"), settings.replace("ADDRESS", &address.to_string())).unwrap();
        let process =
            Command::new(program).args(arguments).current_dir(folder.path()).stderr(Stdio::null()).spawn().unwrap();
        until(program, || TcpStream::connect(address).is_ok());
        Self { address, process, _folder: folder }
    }

    pub fn nginx(upstream: &str, locations: &str) -> Self {
        let temporary = String::from_iter(
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")),
        );
        let settings = format!(
            "daemon off; master_process off; pid pid; error_log stderr; events {{ worker_connections 8000; }} http {{ access_log off; \
             keepalive_requests 100000000; client_max_body_size 0; {temporary} {upstream} server {{ listen ADDRESS backlog=4096; {locations} }} }}"
        );
        Self::start("nginx", &["-p", ".", "-e", "stderr", "-c", "settings"], &settings)
    }

    /// A dependency that answers everything at once. `/large` is 1 MB.
    pub fn dependency() -> Self {
        let large = format!("set $a {}; set $b {};", "x".repeat(1000), "$a".repeat(1000));
        Self::nginx(
            "",
            &format!("location / {{ return 200 '{{\"id\": 1}}'; }} location /large {{ {large} return 200 $b; }}"),
        )
    }

    pub fn nginx_before(dependency: &Self) -> Self {
        let upstream =
            format!("upstream pay {{ server {}; keepalive 128; keepalive_requests 100000000; }}", dependency.address);
        Self::nginx(
            &upstream,
            "location /pay/ { proxy_pass http://pay/; proxy_http_version 1.1; proxy_set_header Connection ''; proxy_max_temp_file_size 0; }",
        )
    }

    pub fn haproxy_before(dependency: SocketAddr) -> Self {
        let settings = format!(
            "global\n nbthread 1\n maxconn 2000\ndefaults\n mode http\n timeout connect 2s\n timeout client 30s\n timeout server 10s\n \
             retries 2\n retry-on all-retryable-errors\n http-reuse always\nlisten pay\n bind ADDRESS\n \
             http-request set-path %[path,bytes(4)]\n server one {dependency}\n"
        );
        Self::start("haproxy", &["-f", "settings"], &settings)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

pub struct Load {
    pub requests: f64,
    pub per_second: f64,
}

/// Runs wrk. Every answer must be a success.
pub fn wrk(address: SocketAddr, path: &str, connections: usize, seconds: u32, script: &str) -> Load {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("script.lua"), script.replace("RUN", &fastrand::u64(..).to_string())).unwrap();
    let mut command = Command::new("wrk");
    command.args([
        "-t1",
        "--timeout=10s",
        "-s",
        "script.lua",
        &format!("-c{connections}"),
        &format!("-d{seconds}s"),
        &format!("http://{address}{path}"),
    ]);
    let said = String::from_utf8(command.current_dir(folder.path()).output().unwrap().stdout).unwrap();
    assert!(!said.contains("Non-2xx") && !said.contains("Socket errors"), "{said}");
    let figure = |mark: &str, word: usize| {
        said.lines().find(|line| line.contains(mark)).unwrap().split_whitespace().nth(word).unwrap().parse().unwrap()
    };
    Load { requests: figure("requests in", 0), per_second: figure("Requests/sec", 1) }
}

/// The processor time of all of a process's threads so far.
pub fn cpu_micros(process: &Child) -> f64 {
    let threads = fs::read_dir(format!("/proc/{}/task", process.id())).unwrap().flatten();
    let nanos = threads.filter_map(|thread| {
        fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
    });
    nanos.sum::<f64>() / 1000.0
}

/// `VmRSS` for now, or `VmHWM` for the peak.
pub fn memory_mb(process: &Child, figure: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let kibibytes: f64 = status
        .lines()
        .find(|line| line.starts_with(figure))
        .unwrap()
        .split_whitespace()
        .nth(1)
        .unwrap()
        .parse()
        .unwrap();
    kibibytes * 1024.0 / 1e6
}
