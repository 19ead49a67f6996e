"""The trusted part of the prover: everything that "proved" and "refuted" rest on.

Nothing here searches, and nothing here imports the search. In reading order:

- `algebra`, `calculus`: exact expressions and their identities.
- `intervals`, `cells`, `quadratic`, `limits`: enclosures, maxima of quadratics, and behaviour along curves.
- `rules`, `solver`, `parametric`: how a bound is derived; `solver` is the only user of z3.
- `reader`, `domain`, `system`, `symmetric`: from a model to expressions, and the check that they are defined.
- `claims` and the modules that import it: one certificate class for each thing that a verdict can say.
"""
