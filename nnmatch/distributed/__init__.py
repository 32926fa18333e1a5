"""Reading, placement and exact search on a Dask cluster. The statistics are those used in memory.

Records live on the workers as *tables*: float arrays with a row per quantity and a column per item,
which Dask can measure, spill and shuffle.
"""
