//! Rations a disk that is running out.
//!
//! sled cannot be trusted after a failed write, so writes are refused while they would still
//! succeed: first new runs, then the updates of live ones, and deletions last.

use std::{io, sync::Arc};

use super::folder::Folder;

/// Live runs pause below this.
pub const LIVE_RUN_FLOOR: u64 = 8 << 20;
/// Below this, nothing is written at all.
const HARD_FLOOR: u64 = 2 << 20;
/// A value is written about this many times: to the log, and by sled as its pages fill and split.
const AMPLIFICATION: u64 = 5;

/// Whom a write serves.
#[derive(Clone, Copy)]
pub enum Purpose {
    NewRun,
    LiveRun,
    Upkeep,
}

pub struct Space {
    folder: Arc<Folder>,
    /// New runs are refused below this.
    reserve: u64,
    has_ballast: bool,
    /// Free bytes on the disk, less what the present group of writes will take.
    free: u64,
    /// Free bytes inside sled's file, which never shrinks. An underestimate.
    pub reusable: u64,
}

impl Space {
    pub fn new(folder: Arc<Folder>, reserve: Option<u64>) -> io::Result<Self> {
        let tenth = folder.total_space()? / 10;
        let reserve = reserve.unwrap_or(tenth.clamp(4 * LIVE_RUN_FLOOR, 1 << 30));
        let reserve = reserve.max(2 * LIVE_RUN_FLOOR);
        Ok(Self {
            folder,
            reserve,
            has_ballast: false,
            free: 0,
            reusable: 0,
        })
    }

    /// Looks at the disk, ahead of a group of writes. Others may be filling it too.
    pub fn measure(&mut self) -> io::Result<()> {
        self.free = self.folder.free_space()?;
        if self.free < HARD_FLOOR * 2 {
            self.folder.drop_ballast()?;
            self.has_ballast = false;
            self.free = self.folder.free_space()?;
        } else if !self.has_ballast {
            // Without ballast the store only loses its last resort, so a failure is no cause to stop.
            self.has_ballast = self.folder.take_ballast(self.reserve).unwrap_or(false);
        }
        Ok(())
    }

    /// Sets space aside for `bytes` of values, if `purpose` may have it.
    pub fn grant(&mut self, purpose: Purpose, bytes: u64) -> bool {
        let left = self.free.saturating_sub(bytes * AMPLIFICATION);
        let granted = match purpose {
            // Counting reusable space lets a store that has filled its disk recover by expiry.
            Purpose::NewRun => left + self.reusable >= self.reserve && left >= self.reserve / 2,
            Purpose::LiveRun => left >= LIVE_RUN_FLOOR,
            Purpose::Upkeep => left >= HARD_FLOOR,
        };
        if granted {
            self.free = left;
        }
        granted
    }

    /// New runs are refused with less than this free.
    pub fn reserve(&self) -> u64 {
        self.reserve
    }
}
