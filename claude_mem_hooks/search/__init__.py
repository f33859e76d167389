"""Finding the cards that matter for a prompt.

`entries` analyses card files, and `index` keeps them searchable. A prompt goes through `query`
(what it asks), `bm25` and `rank` (which cards are near), `select` (which are injected) and
`render` (the text). `retriever` ties these to one user and one checkout.
"""
