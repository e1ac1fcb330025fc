//! Which keys a command will need.
