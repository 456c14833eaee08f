"""Anomaly detection: finding defects from good pictures alone."""
