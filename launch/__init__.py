"""absl entry points: they parse flags, call the library and print."""
