"""All that writes a data set. `prepare.prepare` is the way in."""
