"""Triton kernels. They are imported on first use only, as torch for a CPU comes without Triton."""
