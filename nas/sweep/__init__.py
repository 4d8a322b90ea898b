"""A sweep: many searches on one cluster."""
