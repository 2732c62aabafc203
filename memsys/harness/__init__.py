"""The harness. `evaluate.py` takes cases through systems, replay, scoring and results; the gate then judges."""
