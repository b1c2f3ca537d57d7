"""Quality, drift and leaks, measured on batches of what a model served."""

from streambls.monitoring.monitors import ClassificationMonitor, Monitor, RegressionMonitor
from streambls.monitoring.report import DRIFT_KINDS, Drift, Report

__all__ = ["DRIFT_KINDS", "ClassificationMonitor", "Drift", "Monitor", "RegressionMonitor", "Report"]
