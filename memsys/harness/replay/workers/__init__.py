"""Play stories side by side. Local threads and Dask tasks both hand them to the same kind of worker process."""
