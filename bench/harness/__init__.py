"""Measures, checks and tabulates; knows no kernel."""
