"""Several controllers behind one command, each in a process of its own."""
