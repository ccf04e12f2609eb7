"""The problems of `speed.py`, as paceline and each of its peers solve them."""
