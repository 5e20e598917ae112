//! Headless Chromium, driven over WebDriver.

use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Call, eventually, quiet_port, until};

pub struct Browser {
    driver: Child,
    address: SocketAddr,
    session: String,
    _profile: TempDir,
}

impl Browser {
    pub const ENTER: &str = "\u{e007}";
    pub const TAB: &str = "\u{e004}";

    pub fn start() -> Self {
        let (address, profile) = (SocketAddr::from(([127, 0, 0, 1], quiet_port())), TempDir::new().unwrap());
        let driver = Command::new("chromedriver")
            .arg(format!("--port={}", address.port()))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let driver = driver.expect("chromedriver; scripts/test installs it");
        until("the driver listens", || TcpStream::connect(address).is_ok());
        let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update \
            --disable-sync --disable-dev-shm-usage --no-proxy-server --hide-scrollbars";
        let mut flags = Vec::from_iter(quiet.split(' ').map(String::from));
        flags.extend([
            format!("--user-data-dir={}", profile.path().display()),
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost".to_owned(),
        ]);
        // Chromium does not start as root with its sandbox on.
        flags.extend((profile.path().metadata().unwrap().uid() == 0).then(|| "--no-sandbox".to_owned()));
        let wanted = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}}}});
        let mut browser = Self { driver, address, session: String::new(), _profile: profile };
        let started = Call::new(address, "POST /session").json(wanted).send().json();
        browser.session = started["value"]["sessionId"].as_str().unwrap_or_else(|| panic!("{started}")).to_owned();
        browser
    }

    fn try_command(&self, path: &str, body: Value) -> Result<Value, Value> {
        let answer = Call::new(self.address, &format!("POST /session/{}/{path}", self.session)).json(body).send();
        if answer.status == 200 {
            Ok(answer.json()["value"].take())
        } else {
            Err(answer.json()["value"]["message"].take())
        }
    }

    #[track_caller]
    fn command(&self, path: &str, body: Value) -> Value {
        self.try_command(path, body).unwrap()
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.command("goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    pub fn open(&self, url: &str) {
        self.command("url", json!({"url": url}));
    }

    /// The value of an expression, which the page's own policy does not apply to.
    pub fn evaluate(&self, expression: &str) -> Value {
        eventually(expression, || {
            self.try_command("execute/sync", json!({"script": format!("return {expression}"), "args": []})).ok()
        })
    }

    pub fn text(&self) -> String {
        self.evaluate("document.body.innerText").as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn await_text(&self, wanted: &str) {
        until(&format!("the page says {wanted}"), || self.text().contains(wanted));
    }

    /// Clicks the first link or button whose text begins so. A refresh can replace it in between, so it is tried again.
    #[track_caller]
    pub fn click(&self, text: &str) {
        let path = format!("//*[self::a or self::button][starts-with(normalize-space(), '{text}')]");
        eventually(&format!("{text} is clicked"), || {
            let found = self.try_command("element", json!({"using": "xpath", "value": path})).ok()?;
            self.try_command(&format!("element/{}/click", found.as_object()?.values().next()?.as_str()?), json!({}))
                .ok()
        });
    }

    /// Presses keys, wherever the focus is.
    pub fn press(&self, keys: &str) {
        let actions = Vec::from_iter(
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}))),
        );
        self.command("actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": actions}]}));
    }

    pub fn set_screen(&self, width: u32, is_dark: bool) {
        self.devtools(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": false}),
        );
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": if is_dark { "dark" } else { "light" }}]}),
        );
    }

    /// Of the whole page.
    pub fn screenshot(&self, file: &Path) {
        let size = self.evaluate(
            "[document.documentElement.clientWidth, Math.ceil(document.body.getBoundingClientRect().height)]",
        );
        let clip = json!({"x": 0, "y": 0, "width": size[0], "height": size[1], "scale": 1});
        let picture = self.devtools("Page.captureScreenshot", json!({"captureBeyondViewport": true, "clip": clip}));
        std::fs::write(file, BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap()).unwrap();
    }

    /// Errors of scripts and breaches of the content security policy, since this was last asked.
    pub fn complaints(&self) -> Vec<Value> {
        let entries = self.command("se/log", json!({"type": "browser"}));
        entries
            .as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["level"] == "SEVERE" && entry["source"] != "network")
            .cloned()
            .collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = Call::new(self.address, &format!("DELETE /session/{}", self.session)).try_send();
        let _ = (self.driver.kill(), self.driver.wait());
    }
}
