//! sled panics on some damage to its file. The store catches that, and reports the damage.

use std::{panic, sync::Once};

/// Keeps such a panic from being printed as if the program had crashed.
pub fn log_those_of_sled() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| match info.location() {
            // Its message can quote a stored value.
            Some(place) if place.file().contains("sled-0.") => {
                tracing::error!(%place, "sled has found its file damaged");
            }
            _ => earlier(info),
        }));
    });
}
