"""Timing the ops: one harness for `normviz bench` and for the Timing chapter."""
