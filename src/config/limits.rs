//! How many runs an upstream or a tenant may have.

pub(super) const DEFAULT_LIMIT: usize = 10_000;
/// Far above any real need, and far below where sums of limits overflow.
const MAX_LIMIT: usize = 100_000_000;

/// The limits of upstreams that set none.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) max_concurrent: Option<usize>,
    pub(super) max_queued: usize,
}

pub(super) fn parse_limit(digits: &str, radix: u32) -> Result<usize, String> {
    usize::from_str_radix(digits, radix)
        .ok()
        .filter(|limit| (1..=MAX_LIMIT).contains(limit))
        .ok_or_else(|| format!("must be a whole number from 1 to {MAX_LIMIT}"))
}
