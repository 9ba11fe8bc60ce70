//! The budget for large events and responses, whose size is not known until they have been read.

use std::sync::LazyLock;

use crate::budget::{Budget, HUGE, LARGE, Reservation};

/// One that is up to this large is read beside a few others. A larger one is read alone.
const MEDIUM: usize = 8 << 20;

/// The size from which an answer needs each budget, and what it reserves there.
const STEPS: [(usize, usize); 3] = [(LARGE, MEDIUM), (MEDIUM, 2 * MEDIUM), (HUGE / 2, HUGE)];
/// The memory is the process's, whichever upstream fills it.
static BUDGETS: LazyLock<[Budget; 3]> = LazyLock::new(|| [128, 1, 1].map(Budget::of_mebibytes));

/// What one answer may take so far.
#[derive(Default)]
pub struct Allowance(Vec<Reservation>);

impl Allowance {
    /// Waits until `size` bytes may be held. Budgets are taken in one order, so none waits on another.
    pub async fn grow_to(&mut self, size: usize) {
        let steps = STEPS.into_iter().take_while(|(from, _)| size >= *from);
        for ((_, share), budget) in steps.zip(&*BUDGETS).skip(self.0.len()) {
            self.0.push(budget.reserve(share).await);
        }
    }
}
