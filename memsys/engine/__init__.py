"""The reference memory engine. Outside code uses these names, and none of its modules."""

from memsys.engine.config import Config, RecallConfig
from memsys.engine.lifecycle.migration import Migration
from memsys.engine.memory import Memory
from memsys.engine.recall.candidates import Candidates
from memsys.engine.store.store import Store

# Beside the three, the types that they hand out.
__all__ = ["Candidates", "Config", "Memory", "Migration", "RecallConfig", "Store"]
