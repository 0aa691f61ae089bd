"""Say what to buy: search the mixes of some offers, on a load that grows year by year.

`keys` reads `[plan]`, and `offers` makes a `catalogue` of it. `appraisals` replays a mix in the years ahead,
`search` picks the mixes to replay, and `decision` chooses among them. `runner` ties those together.
"""
