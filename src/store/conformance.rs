//! One suite for every [`Store`]. An implementation names a [`Site`] and calls [`suite!`]:
//!
//! ```ignore
//! conformance::suite!(Schema, #[ignore = "needs PostgreSQL"]);
//! ```

pub mod blobs;
pub mod deliveries;
pub mod effects;
pub mod fixtures;
pub mod journal;
pub mod listing;
pub mod runs;
pub mod sessions;
pub mod totals;
pub mod turns;

use std::{ops::Deref, sync::Arc};

use super::Store;

/// A place for one store, such as a folder or a schema.
pub trait Site: Sized {
    /// A new, empty place.
    async fn new() -> Self;

    /// Opens the store there. The one before it has been dropped, and its runs can be claimed at once.
    async fn open(&self) -> Arc<dyn Store>;
}

/// The store under test.
pub struct Subject<S> {
    // First, so that it closes before its site goes.
    store: Arc<dyn Store>,
    pub site: S,
}

impl<S: Site> Subject<S> {
    pub async fn new() -> Self {
        let site = S::new().await;
        let store = site.open().await;
        Self { store, site }
    }

    /// What the next process finds.
    pub async fn reopen(self) -> Self {
        let Self { store, site } = self;
        drop(store);
        let store = site.open().await;
        Self { store, site }
    }
}

impl<S> Deref for Subject<S> {
    type Target = dyn Store;

    fn deref(&self) -> &Self::Target {
        &*self.store
    }
}

/// Makes one test of each case for a [`Site`], with the given attributes.
macro_rules! suite {
    ($site:ty $(, #[$attribute:meta])* $(,)?) => {
        $crate::store::conformance::suite! {
            @cases $site, [$(#[$attribute])*],
            runs::a_run_is_found_by_its_id_and_its_request_id,
            runs::a_request_id_has_one_winner_in_each_tenant,
            runs::names_are_kept_exactly,
            runs::a_claim_takes_the_unfinished_runs_oldest_first,
            runs::a_claim_fences_the_earlier_owner,
            runs::runs_expire_at_their_time,
            runs::a_delete_removes_one_settled_run_whole,
            journal::every_position_gives_the_rest,
            journal::a_page_is_light_only_at_the_end,
            journal::gaps_and_overlaps_are_fenced,
            journal::a_fenced_commit_leaves_nothing,
            journal::commits_that_go_together_fare_apart,
            journal::settling_seals_the_journal,
            journal::one_of_two_racing_endings_wins,
            journal::concurrent_runs_are_read_whole_and_apart,
            blobs::blobs_of_every_size_survive,
            blobs::a_slice_stops_at_the_end,
            blobs::blobs_are_told_apart_by_all_of_their_name,
            listing::runs_are_listed_newest_first_in_pages,
            listing::a_filter_needs_all_its_parts_to_match,
            listing::a_period_has_its_start_and_not_its_end,
            listing::a_listing_follows_the_record,
            sessions::a_session_has_one_live_run,
            sessions::a_refused_run_claims_nothing,
            sessions::a_history_grows_turn_by_turn,
            sessions::a_session_is_deleted_only_when_idle,
            sessions::a_made_session_goes_with_its_run_unless_continued,
            sessions::a_change_needs_the_session_as_it_was_read,
            sessions::a_released_history_is_a_first_turn,
            sessions::the_turn_of_a_made_session_outlasts_expiry_while_it_is_continued,
            turns::branches_share_their_ancestors,
            turns::a_chain_may_be_longer_than_one_read,
            turns::a_delete_erases_a_turn_that_is_continued,
            turns::expiry_waits_for_descendants,
            effects::of_effects_with_one_id_the_first_that_is_added_stands,
            effects::an_effect_is_stored_only_with_its_commit,
            effects::an_effect_has_one_taker_until_it_is_due_again,
            effects::a_response_is_followed_while_a_session_goes_on_from_it,
            totals::only_a_commit_that_is_stored_adds_to_a_total,
            totals::totals_are_put_once_and_read_by_the_hour,
            deliveries::each_detached_run_goes_to_one_repeat,
            deliveries::only_the_last_recipient_counts,
            deliveries::a_caller_goes_with_its_process_and_a_delivery_with_its_run,
        }
    };
    (@cases $site:ty, $attributes:tt, $($module:ident::$case:ident,)*) => {
        $($crate::store::conformance::suite!(@case $site, $attributes, $module::$case);)*
    };
    (@case $site:ty, [$($attribute:tt)*], $module:ident::$case:ident) => {
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        $($attribute)*
        async fn $case() {
            use $crate::store::conformance::{Subject, $module};
            $module::$case(Subject::<$site>::new().await).await;
        }
    };
}

pub(crate) use suite;
