"""Finishing cost-annotated Dask tasks as early as possible on unequal processors."""
