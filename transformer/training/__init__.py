"""The training loop and its parts. `launch.train` is the way in."""
