"""Metrics and log lines about requests, engines and the index."""
