"""One search loop. Beam search and sampling differ in a chooser, constraints are rules."""
