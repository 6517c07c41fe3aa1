"""The terms and operations that plans are made of; codes.pxd gives their formulas."""

MAX_ELEMENTARY_DEGREE = MAX_DEGREE
