"""Decides which objects to delete, and deletes them.

A deletion takes three steps. `gather` reads the facts. `rules.decide`, a pure function, turns them into a decision.
`execute` carries that decision out. The controller, plan mode and both diffs share the decision.
"""
