//! Lists that the server gives a page at a time.

use async_stream::try_stream;
use futures::{StreamExt, stream::BoxStream};

use super::Result;

/// All entries from `page_token` on. `fetch` gives a page's entries and the next page's token.
pub(super) fn paged<'a, T, F>(
    mut page_token: String,
    mut fetch: impl FnMut(String) -> F + Send + 'a,
) -> BoxStream<'a, Result<T>>
where
    T: Send + 'a,
    F: Future<Output = Result<(Vec<T>, String)>> + Send + 'a,
{
    let entries = try_stream! {
        loop {
            let (page, next_page_token) = fetch(page_token).await?;
            for entry in page {
                yield entry;
            }
            if next_page_token.is_empty() {
                break;
            }
            page_token = next_page_token;
        }
    };
    entries.boxed()
}
