"""Text in, text out: `Translator`, and the steps that it takes before and after search."""
