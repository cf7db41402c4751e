"""What a run learns, and how the result is judged. Training knows a task only by `base.Task`."""
