"""Measures `equiv` on the corpus: copies that it must prove equal, and mutants that it must not."""
