"""Finding the noisy pairs of a corpus, by what the corpus itself is like.

`corpora` is the entry point, and `judge` puts the stages together: `junk`; `languages` and
`minorities`; and `pairing`, with its `lexicon` and its `detector`s. All read text as `features`.
"""
