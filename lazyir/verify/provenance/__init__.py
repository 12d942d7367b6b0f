"""Which elements go where, worked out with no values and at a cost that does not depend on the sizes."""
