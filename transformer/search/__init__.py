"""Searching for translations, and scoring them, in token ids.

`engine`, `settings` and `constraints` say what a search is, and do not import torch. The other
modules are the engine that runs torch networks. It has one loop (`search`): beam search and
sampling differ in their chooser, and everything that forbids a token is a rule.
"""
