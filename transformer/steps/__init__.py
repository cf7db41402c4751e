"""The steps around search that `Translator` takes."""
