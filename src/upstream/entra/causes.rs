//! The causes of an error, which azure_identity and reqwest nest several deep.

use std::{error::Error, iter};

/// An error and its sources, outermost first.
pub(super) fn chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}
