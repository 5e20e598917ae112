//! The admin token. One that Seawall makes is kept in a private file, and never reaches the store or the log.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use seawall_durable::Location;
use uuid::Uuid;

/// The file that holds a token which Seawall has made.
pub const ADMIN_TOKEN_FILE: &str = "seawall.admin-token";

pub(crate) fn find_or_make(given: Option<String>, store: &Location) -> Option<String> {
    if let Some(token) = given.filter(|token| !token.trim().is_empty()) {
        return Some(token);
    }
    let path = store.file().map_or(PathBuf::from(ADMIN_TOKEN_FILE), |file| file.with_file_name(ADMIN_TOKEN_FILE));
    let file = path.display();
    match read_or_write(&path) {
        Ok(token) => {
            tracing::info!(%file, "SEAWALL_ADMIN_TOKEN is not set, so the admin token is the one in this file");
            Some(token)
        }
        Err(error) => {
            tracing::error!(%file, %error, "there is no admin token, since none can be kept; set SEAWALL_ADMIN_TOKEN");
            None
        }
    }
}

fn read_or_write(path: &Path) -> io::Result<String> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match fs::read_to_string(path) {
        Ok(token) if !token.trim().is_empty() => Ok(token),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => {
            // Of two processes that start together, the first to append has made the token.
            let token = format!("{}{}\n", Uuid::new_v4().simple(), Uuid::new_v4().simple());
            options.append(true).create(true).open(path)?.write_all(token.as_bytes())?;
            fs::read_to_string(path)
        }
    }
    .map(|text| text.split_whitespace().next().unwrap_or_default().to_owned())
}
