"""From a query to a list, in compiled code that needs no torch.

What is computed is in `sources`, `exclusions`, `matching`, `features` and `selection`, in that order. The other modules
are the machinery that runs those quickly; `ranker` is the way in.
"""
