"""Plain numbers are scraped just as prometheus-client's own metrics are."""

import prometheus_client as prometheus
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.exposition import choose_encoder

from gateway.telemetry.series import SeriesCollector

BOUNDS = (0.01, 1, 2.5, 1200)
labels = st.sampled_from([("a", ""), ("b", 'a "line\nbreak"')])
amounts = st.sampled_from([0, *BOUNDS]) | st.floats(0, 2000)


@pytest.mark.parametrize("accept", ["text/plain", "application/openmetrics-text; version=1.0.0"])
@given(updates=st.lists(st.tuples(labels, amounts)))
def test_both_give_the_same_page(accept, updates):
    prometheus.disable_created_metrics()
    theirs = prometheus.CollectorRegistry()
    counter = prometheus.Counter("c_total", "About.", ["x", "y"], registry=theirs)
    gauge = prometheus.Gauge("g", "About.", ["x", "y"], registry=theirs)
    histogram = prometheus.Histogram("h", "About.", ["x", "y"], buckets=BOUNDS, registry=theirs)
    ours, series = prometheus.CollectorRegistry(), SeriesCollector()
    ours.register(series)
    counts, levels = series.counter("c_total", "x y", "About."), series.gauge("g", "x y", "About.")
    times = series.histogram("h", "x y", "About.", BOUNDS)

    for values, amount in updates:
        counter.labels(*values).inc(amount)
        counts[values] += amount
        gauge.labels(*values).dec(amount)
        levels[values] -= amount
        histogram.labels(*values).observe(amount)
        times.observe(values, amount)

    encode, _ = choose_encoder(accept)
    assert encode(ours) == encode(theirs)
