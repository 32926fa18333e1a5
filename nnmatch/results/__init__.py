"""The objects that the public calls return."""
