"""Where the time goes in the work that may miss its target."""

_ENCODER = "Encoding the query is over half of it, and a shallower encoder finds too little"

# By a part of the target's name.
CAUSES = {
    "at 1,000, times as fast as mem0": _ENCODER,
    "times as fast as holographic": "Holographic uses no model, and finds no memory that shares no word with the query",
    "first recall of a new process": "Every row and vector of the owner is read, and the rest of a start is quick",
    "writing 5,000 characters": (
        "The guard reads each passage too, in 32 bits if it is in doubt, and the text is compared with its neighbours. "
        "The embedding is in 8 bits, and so a small part"
    ),
    "`extract`, ten times": "Each chat starts with an empty store, so a short one has fewer neighbours to compare with",
    "a trial on an outside system": "The harness times, reads and judges each call, and this system is very quick",
    "cold `make eval`, time for each query": "Reranking takes about half of it, since the probes are reranked too",
    "calls a second through the server": "Its models take about half of a recall and most of a write",
    "peak GB, `fast` at 1,000": "The peak varies by about 5% between runs, and the limit is the figure of one run",
    "exact top 10 found": "HNSW is approximate, and a filter leaves only some of the nodes that it visits",
}
