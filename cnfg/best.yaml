# As `auto`, with the methods that trade about four times the training time for a better model.
extends: auto
