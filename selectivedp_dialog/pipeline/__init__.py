"""A reply's way: context, plan, candidates, filters, ranking."""
