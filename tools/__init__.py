"""The commands: one module each, which parses flags, calls the library and prints."""
