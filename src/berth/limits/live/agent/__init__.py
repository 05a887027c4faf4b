"""The node agent, which writes shared limits to pods' cgroups."""
