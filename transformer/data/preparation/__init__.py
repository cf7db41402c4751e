"""All that writes a data set.

`prepare` is the entry point. For parallel text it runs `pipeline`, whose stages are `inputs`,
`intake`, `holdout`, `learning` or `borrowing`, `encoding` and `writer`. A task with other data
brings a preparation of its own, and shares the modules that it needs.
"""
