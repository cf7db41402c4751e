"""Reading a data set: its batches, their order, and their augmentation."""
