"""Whole jobs, written once and run in any of three ways.

Under a transform, on an accelerator or across devices, a job is one compiled program. Called
directly on CPU data it is driven from Python over chunks of one fixed length. Then nothing is
recompiled for a new number of groups, temporaries stay in cache, and NumPy does the sorting.
Columns too long for memory are driven likewise, and each chunk is spread over all the devices.
"""
