"""`pytest --lazyir`. pytest imports this module in every run, so it must import nothing heavy."""
