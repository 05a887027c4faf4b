"""Machine APIs, one file each. Each turns its objects into `MachinePool`s."""
