//! Compiles the contract with protox, so that building needs no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["continuo/v1/run_service.proto"], ["proto"])?;

    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out_dir.join("descriptors.bin"), descriptors.encode_to_vec())?;

    tonic_prost_build::configure()
        // Sorted maps encode the same way every time, which request fingerprints rely on.
        .btree_map(".")
        .bytes(".")
        .codec_path("crate::codec::SmallBufferCodec")
        // These are large and rare; boxed, they leave a text delta small.
        .boxed(".continuo.v1.Update.kind.item")
        .boxed(".continuo.v1.Update.kind.event")
        .boxed(".continuo.v1.Update.kind.settled")
        .compile_fds(descriptors)?;
    Ok(())
}
