"""What is learned, and how it is judged. The training loop knows a task only by `base.Task`."""
