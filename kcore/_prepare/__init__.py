"""Prepare: one argument at a time is read, checked and encoded. A prepared side can be kept."""
