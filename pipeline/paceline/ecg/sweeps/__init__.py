"""Many runs of one case: plan -> tasks -> dataset; pipeline.py joins them."""
