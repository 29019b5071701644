"""How NNCF describes a way to choose ranges."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum


class StatisticsType(Enum):
    MAX = "max"
    MIN = "min"
    ABS_MAX = "abs_max"
    QUANTILE = "quantile"
    ABS_QUANTILE = "abs_quantile"
    MEAN = "mean"
    RAW = "raw"


class AggregatorType(Enum):
    MEAN = "mean"
    MAX = "max"
    MIN = "min"
    MEDIAN = "median"
    MEAN_NO_OUTLIERS = "mean_no_outliers"
    MEDIAN_NO_OUTLIERS = "median_no_outliers"
    HISTOGRAM = "histogram"


@dataclass
class StatisticsCollectorParameters:
    statistics_type: StatisticsType | None = None
    aggregator_type: AggregatorType | None = None
    clipping_value: float | None = None
    quantile_outlier_prob: float = 1e-4


@dataclass
class RangeEstimatorParameters:
    min: StatisticsCollectorParameters = field(default_factory=StatisticsCollectorParameters)
    max: StatisticsCollectorParameters = field(default_factory=StatisticsCollectorParameters)


def _estimator(low: str, high: str, over_lows: str, over_highs: str | None = None) -> RangeEstimatorParameters:
    return RangeEstimatorParameters(
        StatisticsCollectorParameters(StatisticsType(low), AggregatorType(over_lows)),
        StatisticsCollectorParameters(StatisticsType(high), AggregatorType(over_highs or over_lows)),
    )


class RangeEstimatorParametersSet:
    MINMAX = _estimator("min", "max", "min", "max")
    MEAN_MINMAX = _estimator("min", "max", "mean")
    MEDIAN_MINMAX = _estimator("min", "max", "median")
    MEAN_NO_OUTLIERS_MINMAX = _estimator("min", "max", "mean_no_outliers")
    MEAN_QUANTILE = _estimator("quantile", "quantile", "mean")
    HISTOGRAM = _estimator("raw", "raw", "histogram")
