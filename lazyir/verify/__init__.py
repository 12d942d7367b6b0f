"""Graphs to findings. Importing `lazyir.verify.check` fills the rule table."""
