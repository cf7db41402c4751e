# The default. On top of this, h5nmt chooses settings from the data, and says why.
extends: tiny
precision: fastest
