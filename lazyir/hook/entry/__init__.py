"""The ways to start a watch, the processes that it follows, and where its report goes."""
