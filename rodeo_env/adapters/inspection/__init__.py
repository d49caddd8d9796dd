"""Read-only inspection of a user's objects, in order to record a run or to refuse it.

An object *holds* another if it refers to it, directly or not: by an attribute, an item, a closure or a global name.
`references` finds the objects that are held, and `generators` picks out the random generators among them.
"""
