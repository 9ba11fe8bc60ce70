//! Replacing all the files of a folder, so that a crash leaves either the old store or the new one.
//!
//! The folder may be the root of a volume, so the new store is made within it. That subfolder's
//! name says how far things have got.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

/// Still being written, and of no use after a crash.
const DRAFT: &str = "replacement.draft";
/// Whole, and the old files are being removed.
const READY: &str = "replacement.ready";
/// The old files are gone, and the new ones are being moved up.
const MOVING: &str = "replacement.moving";

/// Where to make the new store.
pub fn draft(root: &Path) -> PathBuf {
    root.join(DRAFT)
}

/// Makes the draft count. The old store has to be locked, and the next to open the folder does the rest.
pub fn commit(root: &Path) -> io::Result<()> {
    rename(root, DRAFT, READY)
}

/// Whether the store's files may be in a subfolder.
pub fn is_under_way(root: &Path) -> bool {
    [READY, MOVING].iter().any(|name| root.join(name).exists())
}

/// Completes a committed replacement, and removes any other. The folder has to be locked.
pub fn finish(root: &Path) -> io::Result<()> {
    if root.join(DRAFT).exists() {
        fs::remove_dir_all(root.join(DRAFT))?;
    }
    if root.join(READY).exists() {
        for entry in fs::read_dir(root)? {
            let entry = entry?;
            match entry.file_name().to_string_lossy().as_ref() {
                "blobs" | "large" | "log" => fs::remove_dir_all(entry.path())?,
                name if matches!(name, "ballast" | "conf" | "db") || name.starts_with("snap.") => {
                    fs::remove_file(entry.path())?;
                }
                _ => {}
            }
        }
        rename(root, READY, MOVING)?;
    }
    if root.join(MOVING).exists() {
        for entry in fs::read_dir(root.join(MOVING))? {
            let entry = entry?;
            if entry.file_name() != "lock" {
                fs::rename(entry.path(), root.join(entry.file_name()))?;
            }
        }
        File::open(root)?.sync_all()?;
        fs::remove_dir_all(root.join(MOVING))?;
    }
    Ok(())
}

/// What came before the rename is durable first, and the rename before what comes after.
fn rename(root: &Path, from: &str, to: &str) -> io::Result<()> {
    let names = File::open(root)?;
    names.sync_all()?;
    fs::rename(root.join(from), root.join(to))?;
    names.sync_all()
}
