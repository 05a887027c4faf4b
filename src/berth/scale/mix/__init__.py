"""Chooses new nodes across all groups at once. It proposes; the fit engine has the last word."""
