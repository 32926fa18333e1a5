"""From a file, as people save them, to a table of numbers and categories."""
