//! Gets a panic's message to the unit's error. A trap carries no text, so the server
//! takes the last line of the log instead if that starts with `panic: `.

/// Costs a fresh instance a few stores: the hook captures nothing, so boxing it allocates nothing.
pub extern "C" fn install_hook() {
    std::panic::set_hook(Box::new(|panic| {
        let line = describe(panic.payload_as_str());
        match panic.location() {
            Some(at) => crate::log!("{line} ({}:{})", at.file(), at.line()),
            None => crate::log(&line),
        }
    }));
}

/// Always one line, though `assert_eq!` and others panic with several.
pub(crate) fn describe(message: Option<&str>) -> String {
    let lines: Vec<_> = message.unwrap_or("no message").lines().map(str::trim).collect();
    format!("panic: {}", lines.join("; "))
}
