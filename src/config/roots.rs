//! Certificate authorities that are trusted in addition to the system's.

use std::{io, path::Path};

use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

use super::text;

/// Certificates that are each known to be usable as a root.
#[derive(Clone, Debug, Default)]
pub(crate) struct ExtraRoots(Vec<CertificateDer<'static>>);

impl ExtraRoots {
    pub(super) fn read(path: &Path) -> io::Result<Self> {
        let pem = text::read(path)?;
        let roots: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
        let roots = roots.unwrap_or_default();
        let is_usable = |root: &CertificateDer| RootCertStore::empty().add(root.clone()).is_ok();
        if roots.is_empty() || !roots.iter().all(is_usable) {
            return Err(io::Error::other("it must hold PEM certificates"));
        }
        Ok(Self(roots))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &CertificateDer<'static>> {
        self.0.iter()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn every_certificate_in_the_file_must_be_usable() {
        let good = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
        let bad = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        let file = tempfile::NamedTempFile::new().unwrap();
        let count = |text: &str| {
            fs::write(&file, text).unwrap();
            ExtraRoots::read(file.path()).ok().map(|it| it.0.len())
        };
        assert_eq!(count(&good.repeat(2)), Some(2));
        for text in ["", "text", bad, &format!("{good}{bad}")] {
            assert_eq!(count(text), None, "{text}");
        }
    }
}
