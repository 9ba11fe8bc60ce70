//! Reading prompts and attachments.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

/// As base64, this much still fits the server's limit of 128 MiB for a request.
const LIMIT_MIB: u64 = 90;

/// Reads the files of one request, within one limit for them all.
pub struct Files {
    bytes_left: u64,
}

impl Files {
    pub fn new() -> Self {
        Self {
            bytes_left: LIMIT_MIB << 20,
        }
    }

    /// Reads a prompt, from standard input if `path` is `-`.
    pub fn prompt(&mut self, path: &Path) -> Result<String> {
        self.text(path, "a prompt")
    }

    /// Reads a text in the same way. An error calls it `what`.
    pub fn text(&mut self, path: &Path, what: &str) -> Result<String> {
        let (name, bytes) = if path == "-" {
            ("standard input".to_owned(), self.read(io::stdin()))
        } else {
            (path.display().to_string(), self.read_file(path))
        };
        bytes
            .and_then(|bytes| text(&bytes))
            .with_context(|| format!("cannot read {what} from {name}"))
    }

    /// Reads an image or a PDF as a part of a Responses message.
    pub fn attachment(&mut self, path: &Path) -> Result<Value> {
        self.read_file(path)
            .and_then(|bytes| part(path, &bytes))
            .with_context(|| format!("cannot attach {}", path.display()))
    }

    fn read_file(&mut self, path: &Path) -> Result<Vec<u8>> {
        let file = File::open(path)?;
        self.ensure_room(file.metadata()?.len())?;
        self.read(file)
    }

    /// A pipe has no size to check first, so the reading itself stops at the limit.
    fn read(&mut self, source: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let size = source.take(self.bytes_left + 1).read_to_end(&mut bytes)? as u64;
        self.ensure_room(size)?;
        self.bytes_left -= size;
        Ok(bytes)
    }

    fn ensure_room(&self, size: u64) -> Result<()> {
        ensure!(
            size <= self.bytes_left,
            "it is too large: a prompt and its attachments may have {LIMIT_MIB} MiB in all"
        );
        Ok(())
    }
}

fn text(bytes: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(
        !is_malformed && !text.contains('\0'),
        "it is not UTF-8 text; save it as UTF-8, or use --attach for an image or a PDF"
    );
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // Blank lines go, but the first line keeps its indentation.
    let lines = text.trim_end().split_inclusive('\n');
    Ok(lines.skip_while(|line| line.trim().is_empty()).collect())
}

fn part(path: &Path, bytes: &[u8]) -> Result<Value> {
    let data_url = |mime| format!("data:{mime};base64,{}", STANDARD.encode(bytes));
    match infer::get(bytes).map(|kind| kind.mime_type()) {
        Some(mime @ ("image/png" | "image/jpeg" | "image/gif" | "image/webp")) => Ok(json!({
            "type": "input_image",
            "image_url": data_url(mime),
            "detail": "auto",
        })),
        Some(mime @ "application/pdf") => {
            // Upstreams go by the name's extension.
            let stem = path.file_stem().unwrap_or_default();
            Ok(json!({
                "type": "input_file",
                "filename": format!("{}.pdf", stem.display()),
                "file_data": data_url(mime),
            }))
        }
        _ => bail!("it is not a PNG, JPEG, GIF, WebP or PDF file"),
    }
}
