"""Plots. Each takes Matplotlib axes as `ax`, or makes new ones, and returns them."""

from covdesc.plot._anomaly import heat_map
from covdesc.plot._pictures import detections, distance_map, label_map
from covdesc.plot._report import write_report
from covdesc.plot._scores import calibration, confusion_matrix, data_map, tradeoff

__all__ = [
    "calibration",
    "confusion_matrix",
    "data_map",
    "detections",
    "distance_map",
    "heat_map",
    "label_map",
    "tradeoff",
    "write_report",
]
