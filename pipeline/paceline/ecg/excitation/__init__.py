"""When each cell fires, and for how long."""
