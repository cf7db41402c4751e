"""Text as strings: lines, sentences and placeholders."""
