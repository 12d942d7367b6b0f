"""One watched thread: intercept its calls, and decide when they are checked."""
