"""From options and a frame to fitted candidates."""
