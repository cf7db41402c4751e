"""Turning a gradient into new weights: optimizers, schedules, the moving average, loss scaling."""
