"""Matching without replacement, on arrays: greedy pairs, optimal pairs and full matching.

Every result is a function of the arrays alone, and ties go by the order of their rows. So callers
first put the rows in an order that depends only on the data and the seed.
"""
