"""The only place that decides whether two values agree. `docs/rounding.md` describes the policy."""
