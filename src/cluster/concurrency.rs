//! Having several requests in flight.

use futures::{StreamExt, stream::FuturesUnordered};

/// How many requests a run has in flight at most.
const CONCURRENCY: usize = 16;

/// Runs the futures a bounded number at a time, and returns their outputs in order.
pub async fn concurrently<F: Future>(futures: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    concurrently_up_to(CONCURRENCY, futures).await
}

/// Runs at most `limit` of the futures at a time, and returns their outputs in order.
pub async fn concurrently_up_to<F: Future>(
    limit: usize,
    futures: impl IntoIterator<Item = F>,
) -> Vec<F::Output> {
    // `buffered` keeps the order too, but there one slow future keeps further ones from starting.
    let mut running = FuturesUnordered::new();
    let mut outputs = Vec::new();
    // A future can take kilobytes, so each is made only when its turn comes.
    for (at, future) in futures.into_iter().enumerate() {
        running.push(async move { (at, future.await) });
        if running.len() == limit {
            outputs.extend(running.next().await);
        }
    }
    while let Some(output) = running.next().await {
        outputs.push(output);
    }
    outputs.sort_unstable_by_key(|(at, _)| *at);
    outputs.into_iter().map(|(_, output)| output).collect()
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn only_the_running_futures_exist_and_outputs_keep_their_order() {
        let finished = Cell::new(0);
        let futures = (0..100).map(|at| {
            assert!(at < finished.get() + 4, "{at} was made early");
            let finished = &finished;
            async move {
                for _ in 0..at % 7 {
                    tokio::task::yield_now().await;
                }
                finished.set(finished.get() + 1);
                at
            }
        });
        assert_eq!(concurrently_up_to(4, futures).await, Vec::from_iter(0..100));
    }
}
