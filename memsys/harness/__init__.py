"""The harness: cases, replay on a system, measures, then the gate, tuning, tracking and reports."""
