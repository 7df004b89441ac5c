"""The public `Module`, and the verbs that make one."""
