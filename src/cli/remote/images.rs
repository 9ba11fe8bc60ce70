//! The images that a run has generated.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;

use super::context::Remote;
use crate::{client::Snapshot, pb};

pub fn is_image(item: &pb::Item) -> bool {
    item.r#type == "image_generation_call"
}

/// Says that there are images, since standard output shows only text.
pub fn point_out(count: usize, run: &pb::Run, remote: &Remote) {
    let purpose = match count {
        _ if remote.wants_json() => return,
        0 => return,
        1 => "The answer has an image. To save it:".to_owned(),
        _ => format!("The answer has {count} images. To save them:"),
    };
    remote.suggest(&purpose, &["poll", &run.id, "--save-images", "."]);
}

pub async fn save(snapshot: &Snapshot, folder: &Path, remote: &Remote) -> Result<()> {
    #[derive(Deserialize)]
    struct Generated {
        result: Option<String>,
    }
    // The id is the server's word, and must not lead out of the folder.
    let run = (snapshot.run.id).replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    for item in snapshot.output.items.iter().filter(|it| is_image(it)) {
        let payload = item.payload.as_ref().context("an image has no data")?;
        let generated: Generated = serde_json::from_str(&remote.client.read(payload).await?)?;
        let Some(encoded) = generated.result else {
            continue;
        };
        let image = STANDARD.decode(encoded).context("an image is not base64")?;
        let extension = infer::get(&image).map_or("bin", |kind| kind.extension());
        let path = folder.join(format!("{run}-{}.{extension}", item.output_index));
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(&path, image))
            .with_context(|| format!("cannot write {}", path.display()))?;
        remote.console.note(&format!("Saved {}", path.display()));
    }
    Ok(())
}
