//! Having several requests in flight.

use futures::{StreamExt, stream};

/// How many requests a run has in flight at most.
const CONCURRENCY: usize = 16;

/// Runs the futures a bounded number at a time, and returns their outputs in order.
pub async fn concurrently<F: Future>(futures: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    concurrently_up_to(CONCURRENCY, futures).await
}

pub async fn concurrently_up_to<F: Future>(
    limit: usize,
    futures: impl IntoIterator<Item = F>,
) -> Vec<F::Output> {
    // `buffered` keeps the order too, but there one slow future keeps further ones from starting.
    let mut numbered = Vec::new();
    for (at, future) in futures.into_iter().enumerate() {
        numbered.push(async move { (at, future.await) });
    }
    let mut outputs: Vec<_> = stream::iter(numbered)
        .buffer_unordered(limit)
        .collect()
        .await;
    outputs.sort_unstable_by_key(|(at, _)| *at);
    outputs.into_iter().map(|(_, output)| output).collect()
}
