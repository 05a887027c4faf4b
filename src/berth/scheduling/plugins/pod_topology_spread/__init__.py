"""PodTopologySpread: topology spread constraints, both required and preferred."""
