"""Plans: what a kernel lowers to, and the core runs. A plan is a DAG of leaves and element-wise operations."""
