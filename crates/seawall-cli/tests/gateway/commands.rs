//! The command line.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::BINARY;

/// The exit status, and all that it said.
fn run(folder: &Path, arguments: &str) -> (i32, String) {
    let output =
        Command::new(BINARY).args(arguments.split(' ')).current_dir(folder).env("container", "test").output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn init_writes_a_file_that_passes_check_and_never_overwrites_one() {
    let folder = TempDir::new().unwrap();
    let (status, said) = run(folder.path(), "check");
    assert!(status == 1 && said.contains("seawall init"), "{said}");
    assert_eq!(run(folder.path(), "init").0, 0);
    let (status, said) = run(folder.path(), "check --config seawall.yaml");
    let cost =
        "    methods (read): a caller waits at most 8s; up to 3 tries of 3s, 1.1 a call in an outage; 100 at once\n";
    assert!(status == 0 && said.starts_with("seawall.yaml is usable.\n  payment\n") && said.contains(cost), "{said}");
    std::fs::write(folder.path().join("seawall.yaml"), "resilience:\n  defaults:\n    timeout: 3\n").unwrap();
    assert_eq!(run(folder.path(), "init").0, 1);
    let (status, said) = run(folder.path(), "check seawall.yaml");
    assert!(status == 1 && said.contains("seawall.yaml:3:14: ") && said.contains("3 |     timeout: 3"), "{said}");
}

#[test]
fn a_bad_flag_is_named() {
    for flag in
        ["--listen 7400", "--admin nowhere:1", "--workers 0", "--drain-delay 5", "--log-level loud", "--colour red"]
    {
        let (status, said) = run(Path::new("."), &format!("serve {flag}"));
        assert!(status == 2 && said.contains(flag.split(' ').next().unwrap()), "{said}");
    }
}

#[test]
fn a_container_must_name_its_store_and_a_relative_one_is_beside_the_policy() {
    let folder = TempDir::new().unwrap();
    std::fs::create_dir(folder.path().join("etc")).unwrap();
    run(folder.path(), "init etc/seawall.yaml");
    let (status, said) = run(folder.path(), "serve --config etc/seawall.yaml");
    assert!(status == 1 && said.contains("container") && said.contains("--store"), "{said}");
    std::fs::write(folder.path().join("etc/seawall.yaml"), "gateway: {store: 'sqlite://named.db'}\nresilience: {}")
        .unwrap();
    assert_eq!(run(folder.path(), "migrate --config etc/seawall.yaml").0, 0);
    assert!(folder.path().join("etc/named.db").exists());
}

#[test]
fn the_demo_shows_the_difference_and_its_link_and_commands_work() {
    let mut demo = Command::new(BINARY).args(["demo", "--stay"]).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(demo.stdout.take().unwrap()).lines().map(Result::unwrap);
    let said = Vec::from_iter(lines.take_while(|line| !line.ends_with("/metrics")));
    let curl = |number: usize| {
        let line = said.iter().filter(|line| line.starts_with("curl ")).nth(number).unwrap();
        String::from_utf8(Command::new("sh").args(["-c", line]).env("no_proxy", "*").output().unwrap().stdout).unwrap()
    };
    let first = curl(0);
    seawall_testbed::until("it is reconciled", || curl(1).contains("RECONCILED"));
    let start = said.iter().position(|line| line.starts_with("export ")).unwrap();
    let script = said[start..start + 3].join("\n").replace("\nseawall ", &format!("\n'{BINARY}' "));
    let rest = [
        curl(2),
        curl(3),
        String::from_utf8(Command::new("sh").args(["-ec", &script]).output().unwrap().stdout).unwrap(),
    ];
    let browser = seawall_testbed::Browser::start();
    browser.open(said.iter().find(|line| line.contains("/login?ticket=")).unwrap().trim());
    browser.await_text("Unknown outcome: 3 open");
    browser.await_text("Calls a second");
    Command::new("sh").args(["-c", &format!("kill -INT {}", demo.id())]).status().unwrap();
    assert_eq!(demo.wait().unwrap().code(), Some(0));

    let row = |name: &str| {
        let figures = said.iter().find_map(|line| line.trim().strip_prefix(name)).unwrap().split_whitespace();
        Vec::from_iter(figures.map(|figure| figure.parse::<u32>().unwrap()))
    };
    assert!(row("charged twice")[0] > 0 && row("unknown at first, then settled")[1] > 0, "{said:#?}");
    assert_eq!(["charged twice", "reported failed though charged", "still unknown"].map(|name| row(name)[1]), [0; 3]);
    assert!(
        first.contains("UNKNOWN_EXTERNAL_OUTCOME") && rest[0].contains("idempotent-replayed: true"),
        "{first}{rest:?}"
    );
    assert!(
        rest[1].contains("\"timesCharged\":1")
            && rest[2].contains("Reconciled as applied")
            && rest[2].contains("UNKNOWN_OUTCOME"),
        "{rest:?}"
    );
}
