# Adapters run as scripts and import their sibling as `adapter`. This lets mypy follow them.
from memsys.harness.systems.peers.adapters.adapter import *  # noqa: F403
