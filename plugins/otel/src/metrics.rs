//! Histograms of tokens and time, cumulative since the plugin started.

use std::time::{SystemTime, UNIX_EPOCH};

use harness_trace::{Kind, Span};

use crate::conventions;
use crate::otlp::{Histogram, HistogramDataPoint, KeyValue, Metric};

const CUMULATIVE: i32 = 2;
const BUCKETS: i32 = 14;
/// For each metric.
const MOST_SERIES: usize = 2000;

/// A name, a unit, and the first bound with the factor between bounds.
type Shape = (&'static str, &'static str, f64, f64);

const TOKENS: Shape = ("gen_ai.client.token.usage", "{token}", 1.0, 4.0);
const REQUESTS: Shape = ("gen_ai.client.operation.duration", "s", 0.01, 2.0);
const TOOLS: Shape = ("gen_ai.execute_tool.duration", "s", 0.01, 2.0);

pub struct Metrics {
    since: u64,
    all: Vec<(Shape, Vec<HistogramDataPoint>)>,
    has_news: bool,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            since: now(),
            all: [TOKENS, REQUESTS, TOOLS].map(|shape| (shape, Vec::new())).into(),
            has_news: false,
        }
    }

    pub fn add(&mut self, span: &Span) {
        let seconds = span.end.saturating_sub(span.start) as f64 / 1000.0;
        let with = |attributes: &[KeyValue], more| attributes.iter().cloned().chain(more).collect();
        if span.kind == Kind::Request {
            let model: Vec<_> = with(
                &conventions::model(span.route.as_ref()),
                Some(conventions::operation("chat")),
            );
            self.record(REQUESTS, with(&model, conventions::error_type(span)), seconds);
            let usage = span.spent.map(|spent| spent.usage).unwrap_or_default();
            for (kind, count) in [("input", usage.input_tokens), ("output", usage.output_tokens)] {
                if count > 0 {
                    self.record(
                        TOKENS,
                        with(&model, Some(KeyValue::text("gen_ai.token.type", kind))),
                        count as f64,
                    );
                }
            }
        } else if span.kind == Kind::Tool && span.status != "invalid" {
            let tool = [KeyValue::text("gen_ai.tool.name", &span.name)];
            self.record(TOOLS, with(&tool, conventions::error_type(span)), seconds);
        }
    }

    /// All of them, if any has changed since the last call.
    pub fn news(&mut self) -> Vec<Metric> {
        let (has_news, time_unix_nano) = (std::mem::take(&mut self.has_news), now());
        let filled = self.all.iter().filter(|(_, points)| has_news && !points.is_empty());
        let metrics = filled.map(|((name, unit, ..), points)| {
            let data_points = points
                .iter()
                .map(|point| HistogramDataPoint { time_unix_nano, ..point.clone() })
                .collect();
            let histogram = Some(Histogram { data_points, aggregation_temporality: CUMULATIVE });
            Metric { name: (*name).into(), unit: (*unit).into(), histogram }
        });
        metrics.collect()
    }

    fn record(&mut self, (name, _, first, factor): Shape, attributes: Vec<KeyValue>, value: f64) {
        let Some((_, points)) = self.all.iter_mut().find(|(shape, _)| shape.0 == name) else {
            return;
        };
        let at =
            points.iter().position(|point| point.attributes == attributes).unwrap_or(points.len());
        if at == points.len() && at < MOST_SERIES {
            points.push(HistogramDataPoint {
                attributes,
                start_time_unix_nano: self.since,
                explicit_bounds: (0..BUCKETS).map(|power| first * factor.powi(power)).collect(),
                bucket_counts: vec![0; BUCKETS as usize + 1],
                ..HistogramDataPoint::default()
            });
        }
        if let Some(point) = points.get_mut(at) {
            point.bucket_counts[point.explicit_bounds.partition_point(|bound| *bound < value)] += 1;
            (point.count, point.sum) = (point.count + 1, Some(point.sum.unwrap_or(0.0) + value));
            self.has_news = true;
        }
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as u64)
}
