"""The node agent, which writes shared limits into pods' cgroups."""
