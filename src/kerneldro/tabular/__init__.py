"""Read the user's tables, as people really save them."""

#: Of a file, and of its text once it is unpacked.
MOST_BYTES = 50_000_000
