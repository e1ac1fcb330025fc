//! The server's own log, on standard error.

use std::io::IsTerminal;

use crate::node::LogFormat;

pub fn start(_format: LogFormat) {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        // It would panic where the log is on a full disk.
        .log_internal_errors(false)
        .init();
}
