"""Sequence-level distillation (Kim and Rush, 2016): a small student learns a teacher's output."""
