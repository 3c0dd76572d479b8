//! Samples gathered into the Prometheus library's families.

use std::collections::BTreeMap;

use ibmcast_core::printable;
use ibmcast_core::status::Latencies;
use prometheus::TextEncoder;
use prometheus::proto::{
    Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType,
};

/// A metric's name, without the common prefix, and its help text.
pub(super) type Description = (&'static str, &'static str);
type Labels<'a> = &'a [(&'a str, &'a str)];

#[derive(Debug, Default)]
pub(super) struct Exposition {
    families: BTreeMap<&'static str, MetricFamily>,
}

impl Exposition {
    pub(super) fn gauge(&mut self, about: Description, labels: Labels<'_>, value: impl Into<f64>) {
        let mut gauge = Gauge::default();
        gauge.set_value(value.into());
        self.add(about, MetricType::GAUGE, labels, |metric| {
            metric.set_gauge(gauge);
        });
    }

    pub(super) fn counter(&mut self, about: Description, labels: Labels<'_>, count: u64) {
        let mut counter = Counter::default();
        counter.set_value(count as f64);
        self.add(about, MetricType::COUNTER, labels, |metric| {
            metric.set_counter(counter);
        });
    }

    pub(super) fn histogram(&mut self, about: Description, labels: Labels<'_>, times: &Latencies) {
        let (mut total, mut buckets) = (0_u64, Vec::new());
        for (position, count) in times.counts.iter().enumerate() {
            total = total.saturating_add(*count);
            // The last count has no bound, and the encoder adds its bucket from the total.
            if let Some(bound) = Latencies::BOUNDS.get(position) {
                let mut bucket = Bucket::default();
                bucket.set_upper_bound(bound.as_secs_f64());
                bucket.set_cumulative_count(total);
                buckets.push(bucket);
            }
        }
        let mut histogram = Histogram::default();
        histogram.set_bucket(buckets);
        histogram.set_sample_count(total);
        histogram.set_sample_sum(times.total_microseconds as f64 / 1e6);
        self.add(about, MetricType::HISTOGRAM, labels, |metric| {
            metric.set_histogram(histogram);
        });
    }

    fn add(
        &mut self,
        (name, help): Description,
        kind: MetricType,
        labels: Labels<'_>,
        set_value: impl FnOnce(&mut Metric),
    ) {
        let family = self.families.entry(name).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(format!("ibmcast_{name}"));
            family.set_help(help.to_owned());
            family.set_field_type(kind);
            family
        });
        let labels = labels.iter().map(|&(name, value)| {
            let mut label = LabelPair::default();
            label.set_name(name.to_owned());
            label.set_value(printable(value));
            label
        });
        let mut metric = Metric::from_label(labels.collect());
        set_value(&mut metric);
        family.mut_metric().push(metric);
    }

    pub(super) fn into_text(self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.families.into_values().collect::<Vec<_>>())
    }
}
