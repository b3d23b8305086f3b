//! Prometheus metrics: those that the charm declares, and our own.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError, atomic::AtomicU64},
    time::Duration,
};

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use super::{evaluator::Evaluator, queue::ParentKey};
use crate::{
    charm::{Controller, Metric, MetricKind},
    engine::Problem,
};

type Labels = Vec<(String, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

pub struct Metrics {
    registry: Registry,
    passes: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
    leader: Gauge,
    counters: HashMap<String, Family<Labels, Counter<f64>>>,
    gauges: HashMap<String, Gauges>,
    /// Each parent's share of each gauge.
    shares: Mutex<Shares>,
}

type Shares = HashMap<ParentKey, HashMap<String, (Labels, f64)>>;

impl Metrics {
    /// Registers our own metrics and the controllers'. Of two with one name, the first counts.
    pub fn new(controllers: &[Controller]) -> Self {
        let mut metrics = Self {
            registry: Registry::default(),
            passes: Family::default(),
            durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 4.0, 9))
            }),
            leader: Gauge::default(),
            counters: HashMap::new(),
            gauges: HashMap::new(),
            shares: Mutex::default(),
        };
        let Self {
            registry,
            passes,
            durations,
            leader,
            counters,
            gauges,
            ..
        } = &mut metrics;
        registry.register(
            "kubecharm_reconcile",
            "Passes over a parent, by result",
            passes.clone(),
        );
        registry.register(
            "kubecharm_reconcile_duration_seconds",
            "How long a pass takes",
            durations.clone(),
        );
        registry.register(
            "kubecharm_leader",
            "Whether this process holds the lease",
            leader.clone(),
        );
        for metric in controllers
            .iter()
            .flat_map(|controller| &controller.metrics)
        {
            let name = &metric.name;
            let help = metric.help.trim_end_matches('.');
            match metric.kind {
                _ if counters.contains_key(name) || gauges.contains_key(name) => {}
                // The encoder adds the suffix back.
                MetricKind::Counter => registry.register(
                    name.trim_end_matches("_total"),
                    help,
                    counters.entry(name.clone()).or_default().clone(),
                ),
                MetricKind::Gauge => {
                    registry.register(name, help, gauges.entry(name.clone()).or_default().clone())
                }
            }
        }
        metrics
    }

    fn shares(&self) -> MutexGuard<'_, Shares> {
        self.shares.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records whether we lead, and clears the charm's gauges, which only the leader knows.
    pub fn set_leader(&self, is_leader: bool) {
        self.leader.set(is_leader.into());
        self.shares().clear();
    }

    /// Records a pass's duration, and counts it as `success`, `pending` or `error`.
    pub fn count_pass(&self, controller: &str, problem: Option<&Problem>, elapsed: Duration) {
        let result = match problem {
            None => "success",
            Some(problem) if problem.needs_a_person() || problem.is_the_servers() => "error",
            Some(_) => "pending",
        };
        let mut labels = vec![("controller".to_owned(), controller.to_owned())];
        self.durations
            .get_or_create(&labels)
            .observe(elapsed.as_secs_f64());
        labels.push(("result".into(), result.into()));
        self.passes.get_or_create(&labels).inc();
    }

    /// Takes each of the charm's metrics for one parent. It goes on after a failure, and returns the first.
    pub fn measure(&self, parent: &ParentKey, evaluator: &Evaluator) -> Result<(), Problem> {
        let mut outcome = Ok(());
        for metric in &evaluator.spec.metrics {
            outcome = outcome.and(self.measure_one(metric, parent, evaluator));
        }
        outcome
    }

    fn measure_one(
        &self,
        metric: &Metric,
        parent: &ParentKey,
        evaluator: &Evaluator,
    ) -> Result<(), Problem> {
        let value = evaluator.value(&metric.value, "metrics")?;
        let Some(value) = value.as_f64().or(value.as_bool().map(f64::from)) else {
            return Ok(());
        };
        let mut labels = Labels::new();
        for (name, expression) in &metric.labels {
            labels.push((
                name.clone(),
                escape(&evaluator.text(expression, "metrics")?),
            ));
        }
        if let Some(counter) = self.counters.get(&metric.name) {
            if value > 0.0 {
                counter.get_or_create(&labels).inc_by(value);
            }
        } else {
            let mut shares = self.shares();
            shares
                .entry(parent.clone())
                .or_default()
                .insert(metric.name.clone(), (labels, value));
        }
        Ok(())
    }

    /// Takes a parent's shares out of the gauges. Counters keep what it added.
    pub fn forget(&self, parent: &ParentKey) {
        self.shares().remove(parent);
    }

    /// Every metric in the OpenMetrics text format, with each gauge summed over the parents.
    pub fn text(&self) -> String {
        let shares = self.shares();
        self.gauges.values().for_each(Family::clear);
        for (name, (labels, value)) in shares.values().flatten() {
            if let Some(family) = self.gauges.get(name) {
                family.get_or_create(labels).inc_by(*value);
            }
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &self.registry);
        text
    }
}

/// The encoder escapes nothing, and a label's value may come from a tenant.
fn escape(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('\n', "\\n")
}
