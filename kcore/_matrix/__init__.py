"""Tools that examine and transform kernel matrices. They know no kernel class.

All of them compute in float64, and return float32 where their input was float32.
"""
