"""Keeps labelled metrics as plain numbers, which prometheus-client is given at each scrape.

Its own counters take a lock and several calls for each update, and a request makes about ten.
"""

from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import INF, floatToGoString

LabelValues = tuple[str, ...]
Values = defaultdict[LabelValues, float]  # of one counter or gauge; a series begins at zero


class Histogram:
    """Counts observations in buckets, for each set of label values."""

    def __init__(self, name: str, labels: str, about: str, bounds: tuple[float, ...]) -> None:
        self._name, self._labels, self._about = name, labels.split(), about
        self._bounds = (*bounds, INF)
        self._counts = defaultdict[LabelValues, list[int]](lambda: [0] * (len(bounds) + 1))
        self._sums = Values(float)

    def observe(self, series: LabelValues, value: float) -> None:
        self._counts[series][bisect_left(self._bounds, value)] += 1
        self._sums[series] += value

    def family(self) -> Metric:
        family = HistogramMetricFamily(self._name, self._about, labels=self._labels)
        bounds = [floatToGoString(bound) for bound in self._bounds]  # type: ignore[no-untyped-call]
        for series, counts in self._counts.items():
            buckets = list(zip(bounds, accumulate(counts), strict=True))
            family.add_metric(series, buckets, self._sums[series])
        return family


class SeriesCollector:
    """Makes metrics, and is their collector in a registry. `labels` is a string of names."""

    def __init__(self) -> None:
        self._plain: list[
            tuple[type[CounterMetricFamily | GaugeMetricFamily], str, str, str, Values]
        ] = []
        self._histograms: list[Histogram] = []

    def counter(self, name: str, labels: str, about: str) -> Values:
        self._plain.append((CounterMetricFamily, name, labels, about, values := Values(float)))
        return values

    def gauge(self, name: str, labels: str, about: str) -> Values:
        self._plain.append((GaugeMetricFamily, name, labels, about, values := Values(float)))
        return values

    def histogram(self, name: str, labels: str, about: str, bounds: tuple[float, ...]) -> Histogram:
        self._histograms.append(Histogram(name, labels, about, bounds))
        return self._histograms[-1]

    def collect(self) -> list[Metric]:
        families: list[Metric] = []
        for kind, name, labels, about, values in self._plain:
            family = kind(name, about, labels=labels.split())
            for series, value in values.items():
                family.add_metric(series, value)
            families.append(family)
        return families + [histogram.family() for histogram in self._histograms]
