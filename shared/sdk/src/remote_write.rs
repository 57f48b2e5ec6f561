//! Prometheus's remote write protocol, version 1.0: a protobuf message, compressed with Snappy's block format.

use jiff::Timestamp;
use joiner_cloud::{Prometheus, Result};
use joiner_core::metrics::Series;
use prost::Message;

use crate::client::Aws;
use crate::error::caused_by;
use crate::http::Post;

const OPERATION: &str = "Prometheus remote write";

#[derive(Message)]
struct WriteRequest {
    #[prost(message, repeated, tag = "1")]
    timeseries: Vec<TimeSeries>,
}

#[derive(Message)]
struct TimeSeries {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
}

#[derive(Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct Sample {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    timestamp: i64,
}

impl Aws {
    pub(crate) async fn remote_write(&self, to: &Prometheus, series: &[Series], time: Timestamp) -> Result<()> {
        let one = |series: &Series| {
            // Karpenter's dashboards select this job.
            let own = series.labels().chain([("cluster", &*self.cluster_name), ("job", "karpenter")]);
            let mut labels = Vec::from_iter(own.map(|(name, value)| Label { name: name.into(), value: value.into() }));
            labels.sort_by(|a, b| a.name.cmp(&b.name));
            TimeSeries { labels, samples: vec![Sample { value: series.value, timestamp: time.as_millisecond() }] }
        };
        let message = WriteRequest { timeseries: series.iter().map(one).collect() }.encode_to_vec();
        let post = Post {
            operation: OPERATION,
            url: &to.url,
            headers: &[
                ("content-encoding", "snappy"),
                ("content-type", "application/x-protobuf"),
                ("user-agent", concat!("Joiner/", env!("CARGO_PKG_VERSION"))),
                ("x-prometheus-remote-write-version", "0.1.0"),
            ],
            body: snap::raw::Encoder::new().compress_vec(&message).map_err(|error| caused_by(OPERATION, &error))?,
            signed_for: to.signing_region.as_deref().map(|region| ("aps", region)),
        };
        self.post(post).await.map(drop)
    }
}
