# As `auto`, with the methods that trade two to four times the training time for a better model.
extends: auto
