"""Distributions of one number.

Each log density is a sum whose terms are those that Stan keeps or drops one by one, with what
depends only on data or only on parameters set apart so that it leaves the loop.
"""
